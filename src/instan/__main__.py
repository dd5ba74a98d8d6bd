from instan.cli.commands import main

raise SystemExit(main())

from instan.cli import main

raise SystemExit(main())

"""The objects that users hold. They document the work and hand it down."""

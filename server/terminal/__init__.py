"""What the subcommands of `moorage` do. Those that need the running server reach it through `link`."""

"""The `triton-rag` command. Each module adds its subcommands, and imports their work only when run."""

"""The Model Context Protocol, through which agents use the gateway's service."""

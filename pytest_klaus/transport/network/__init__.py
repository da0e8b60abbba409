"""The transport over sockets."""

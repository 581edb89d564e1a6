"""What the library, the service and the client must agree on. It needs only Python itself."""

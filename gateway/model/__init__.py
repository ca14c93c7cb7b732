"""What callers send and get back. These classes both validate requests and describe them in OpenAPI."""

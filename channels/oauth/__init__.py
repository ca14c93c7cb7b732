"""OAuth 2.0 access tokens, for a provider that takes them in place of a password."""

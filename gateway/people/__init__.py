"""Tenants and their recipients: who they are, and what they have refused."""

"""The providers that the settings name: their adapters, and which of them takes a delivery."""

"""The default outcome model."""

"""The learning loop and its parts. Nothing here sees a latent state or a model."""

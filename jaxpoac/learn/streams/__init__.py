"""The actor-critic for long episodes, on streams of experience that outlast a round."""

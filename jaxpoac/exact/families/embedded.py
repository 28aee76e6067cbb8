"""Hidden states seen as noisy vectors."""

from jaxpoac.exact import embeddings
from jaxpoac.exact.families.base import Family
from jaxpoac.models.embedded import Embedded


class EmbeddedFamily(Family[Embedded]):
    def uniform_value(self) -> float:
        return embeddings.uniform_value(self.model)

    def reference_value(self, memory: int, only_if_quick: bool) -> float:
        return embeddings.decoder_value(self.model)

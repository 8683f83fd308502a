"""Binary hashes of embeddings, for approximate similarity search.

A hash holds the sign bits of the last `HASH_BITS` dimensions, which encode the box's crop. The
Hamming distance between two hashes approximates the angle between their embeddings. Comparing a
million hashes takes about as long as reading a few thousand embeddings.
"""

import numpy as np
from numpy.typing import NDArray

from app.catalogue.queries.detections import EmbeddingArray

HASH_WORDS = 6
HASH_BITS = 64 * HASH_WORDS
BinaryHashes = NDArray[np.uint64]


def compute_hashes(embeddings: EmbeddingArray | NDArray[np.float32]) -> BinaryHashes:
    """Hash `embeddings` (N, D) to (N, HASH_WORDS)."""
    return np.packbits(np.signbit(embeddings[:, -HASH_BITS:]), axis=1).view("<u8")


def unpack_signs(hashes: BinaryHashes) -> NDArray[np.float32]:
    """Unpack `hashes` (N, HASH_WORDS) to (N, HASH_BITS) values of +1 or -1."""
    return 1 - 2 * np.unpackbits(hashes.view(np.uint8), axis=1).astype(np.float32)


def compute_hamming_distances(hashes: BinaryHashes, query_hash: BinaryHashes) -> NDArray[np.uint16]:
    """Return the (N,) distances from `hashes` (N, HASH_WORDS) to `query_hash` (HASH_WORDS,)."""
    distances = np.zeros(len(hashes), np.uint16)
    for word_index in range(HASH_WORDS):
        distances += np.bitwise_count(hashes[:, word_index] ^ query_hash[word_index])
    return distances

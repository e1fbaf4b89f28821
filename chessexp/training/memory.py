"""Running out of memory, in one line that names the setting to change."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from chessexp.config.trainer import TrainerSettings
from chessexp.errors import ChessexpError

# Only CUDA's allocator has an error class. Its libraries, MPS and the CPU say it in words.
_ON_THE_CPU = re.compile(r"DefaultCPUAllocator|std::bad_alloc")
_ON_A_GPU = re.compile(r"out of memory|_ALLOC_FAILED|OutOfMemoryError")


@contextmanager
def explaining_memory(batch_size: int, trainer: TrainerSettings) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or _ON_THE_CPU.search(str(error)):
            device = "The machine"
        elif _ON_A_GPU.search(repr(error)):
            device = "The GPU"
        else:
            raise
        share, pieces = batch_size // trainer.world_size, trainer.accumulate_grad_batches
        more = next((n for n in range(2 * pieces, share + 1) if share % n == 0), None)
        remedy = "Lower size.width or size.layers."
        if more:
            remedy = (
                f"Set trainer.accumulate_grad_batches={more} to take the same batch in smaller "
                "pieces, or lower data.batch_size, size.width or size.layers."
            )
        raise ChessexpError(
            f"{device} ran out of memory with {share // pieces:,} positions at once. {remedy}"
        ) from error

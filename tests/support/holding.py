import asyncio
import contextlib


class Holding:
    """For a stand-in whose test needs a send to stay in flight, for however long the test takes."""

    is_holding = False

    @contextlib.contextmanager
    def holding(self):
        """It takes messages meanwhile, and answers them afterwards."""
        self.is_holding = True
        try:
            yield
        finally:
            self.is_holding = False

    async def released(self):
        while self.is_holding:  # noqa: ASYNC110  # another thread ends it
            await asyncio.sleep(0.005)

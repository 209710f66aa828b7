"""What every compiler has in common: a source and its parameters go in, cached machine code comes out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from any3d.errors import CompileError
from any3d.runtime.cache import cached
from any3d.runtime.source import Defines, Source, translation_unit


class Target(ABC):
    """A compiler, set up for one architecture. It needs no device."""

    name: str
    wave: int
    compiler: str
    """Tells this compiler's build from any other."""
    options: Sequence[str]
    platform_header: str

    def build(self, source: Source, defines: Defines) -> bytes:
        everything = {**defines, "WAVE": self.wave, "BLOCK": self.block_size(source)}
        text = translation_unit(source, everything, self.platform_header) + self.epilogue(source)
        try:
            return self.build_text(source.path.stem, text)
        except CompileError as error:
            variant = "".join(f" {name}={value}" for name, value in defines.items())
            raise CompileError(f"cannot compile {source.path}{variant} for {self.name}:\n{error}") from None

    def build_text(self, label: str, text: str) -> bytes:
        return cached(f"{label}-{self.name}", [self.compiler, *self.options, text], lambda: self.compile(text))

    def block_size(self, source: Source) -> int:
        return source.block

    def epilogue(self, source: Source) -> str:
        """Generated code that follows the source."""
        return ""

    @abstractmethod
    def compile(self, text: str) -> bytes:
        """Machine code for a whole translation unit, or a CompileError that holds the log."""

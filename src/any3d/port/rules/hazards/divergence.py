"""Barriers and warp functions that the threads which must meet there do not reach together.

A warp function after an early return is not among these: those of lanes.h pass over returned lanes, as NVIDIA's do.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from any3d.port.changes import Finding
from any3d.port.rules.hazards import spread
from any3d.port.rules.hazards.definitions import Definition, definitions_of
from any3d.port.rules.hazards.flow import Flow
from any3d.port.rules.hazards.spread import Spread
from any3d.port.rules.lanes.intrinsics import MASKED
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import Word, declarator_of, words_within

_ADVICE = "ROCm leaves that undefined, and it may hang. Let every thread reach the barrier, and guard only the work"


def find(file: SourceFile, project: Project) -> Iterator[Finding]:
    yield from _program(project).findings[file].values()


def _is_collective(name: str) -> bool:
    return name.removeprefix("__") in MASKED


class _Program:
    def __init__(self, project: Project) -> None:
        self.findings = defaultdict[SourceFile, dict[int, Finding]](dict)
        self._definitions = definitions = definitions_of(project)
        self._with_barriers = definitions.reaching(spread.may_be_barrier, spread.is_barrier)
        self._by_thread = definitions.reaching(spread.tells_threads_apart)
        self._results: dict[tuple[Definition, tuple[Spread, ...]], Spread] = {}
        self._checked = self._with_barriers | definitions.reaching(_is_collective)
        for function in definitions.functions():
            if function in self._checked:
                self._check(function)

    def _check(self, function: Definition) -> None:
        try:
            self._result(function, ())
        except RecursionError:
            reason = "this function is nested too deeply to check that all threads reach its barriers"
            self._tell(function.file, Finding(function.node.start_byte, reason, is_unsafe=False))

    def _result(self, function: Definition, arguments: tuple[Spread, ...]) -> Spread:
        key = function, arguments if any(arguments) else ()
        if key not in self._results:
            self._results[key] = max(arguments, default=Spread.NONE)  # what a recursive call gets
            self._results[key] = Flow(self, *key).result
        return self._results[key]

    def _tell(self, file: SourceFile, finding: Finding) -> None:
        self.findings[file].setdefault(finding.offset, finding)

    def use(self, flow: Flow, name: Node, arguments: list[Spread]) -> Spread:
        """A call, or a name that is not a local variable."""
        text, given = flow.file.text(name), max(arguments, default=Spread.NONE)
        word = next(iter(words_within(flow.file, name)), None)
        is_call = word is not None and word.at(1).text in ("(", "<")
        found = [each for each in self._definitions.named(text, flow.file) if is_call or not each.is_function]
        if (word and spread.is_barrier(word)) or (found and self._with_barriers.issuperset(found)):
            self._barrier(flow, name)
        if not found or (word and spread.is_barrier(word)):
            return Spread.LANES if text == "threadIdx" else spread.of_builtin(text, given) if is_call else given
        return max(self._of_definition(each, tuple(arguments)) for each in found)

    def _of_definition(self, used: Definition, arguments: tuple[Spread, ...]) -> Spread:
        if used.is_function and (used in self._checked or used in self._by_thread):
            return self._result(used, arguments)
        return Spread.LANES if used in self._by_thread else max(arguments, default=Spread.NONE)

    def _barrier(self, flow: Flow, name: Node) -> None:
        file = flow.file
        barrier = f"the block barrier of `{file.text(name)}` at line {file.line(name.start_byte)}"
        for jump in flow.state.jumps:
            reason = f"some threads may {jump.children[0].type} here while others go on to {barrier}"
            self._tell(file, Finding(jump.start_byte, f"{reason}. {_ADVICE}"))
        if guard := next((guard.node for guard in flow.guards if guard.spread), None):
            reason = f"this condition may differ between threads, so that only some reach {barrier}"
            self._tell(file, Finding(guard.start_byte, f"{reason}. {_ADVICE}"))

    def branch(self, flow: Flow, condition: Spread, node: Node) -> None:
        if condition == Spread.LANES:
            taken, other = (self._collectives(flow, node, arm) for arm in ("consequence", "alternative"))
            for name, _ in sorted(taken & other):
                reason = (
                    f"lanes of one mask meet at __{name} from both sides of this branch. That needs NVIDIA's "
                    "independent thread scheduling; AMD runs one side after the other. Call it once, outside the branch"
                )
                self._tell(flow.file, Finding(node.start_byte, reason))

    def _collectives(self, flow: Flow, branch: Node, arm: str) -> set[tuple[str, str]]:
        """With their masks, where the mask is the same for the lanes on both sides."""
        node, found = branch.child_by_field_name(arm), set()
        for word in (word for word in (words_within(flow.file, node) if node else ()) if _is_collective(word.text)):
            mask = (word.arguments() or [[]])[0]
            if all(self._is_common(flow, branch, each) for each in mask if each.is_name):
                found.add((word.text.removeprefix("__"), "".join(each.text for each in mask)))
        return found

    def _is_common(self, flow: Flow, branch: Node, word: Word) -> bool:
        declarator = declarator_of(flow.file, word.text, word.start)
        is_older = declarator is None or declarator.start_byte < branch.start_byte
        return is_older and word.at(1).text not in ("(", "::") and flow.state.variables.get(word.text) != Spread.LANES

    def is_whole_warps(self, file: SourceFile, sign: str, operand: Node) -> bool:
        """As in `thread / 32` and `thread < 64`."""
        if sign not in ("/", "<", ">=", ">>"):
            return False
        if file.text(operand) in ("warpSize", "C10_WARP_SIZE", "any3d_port::warp_size()"):
            return True
        value = self._definitions.value(file, operand.start_byte, file.text(operand))
        return value is not None and value > 0 and (value >= 5 if sign == ">>" else value % 32 == 0)


@functools.lru_cache(maxsize=1)
def _program(project: Project) -> _Program:
    return _Program(project)

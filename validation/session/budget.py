"""`--budget`: each kernel meets its most telling cases first, for its share of the time."""

import attrs

from kernelproof.device_impl.declaration import Kernel
from kernelproof.validation.builds.covering import most_telling_first
from kernelproof.validation.builds.schedule import Batch
from kernelproof.validation.session.coverage import Coverage
from kernelproof.validation.session.exploring import Exploration
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner


@attrs.frozen
class Turn:
    """One item of a plan, since its cases must run in order."""

    batch: Batch
    exploration: Exploration | None
    turns: int = 1
    """How many share the run's seconds."""

    @property
    def kernel(self) -> Kernel:
        return self.batch.kernel

    @property
    def target(self) -> str:
        return self.batch.target

    @property
    def name(self) -> str:
        return f"{self.kernel.name}[{self.target} budget]"

    def run(self, runner: Runner) -> list[Result]:
        batch = self.batch
        with runner.clock.turn(self.turns):
            cases = most_telling_first(batch.cases) if runner.clock.has_time else batch.cases
            if schedule := runner.schedule(batch):
                cases = schedule.sharing_builds(cases)
            results = [runner.result(self.kernel, self.target, case, batch) for case in cases]
            if self.exploration and runner.clock.has_time:
                results += self.exploration.run(runner)
            elif self.exploration:
                unexplored = [f"exploring is {runner.clock.reason}"]
                runner.note(Coverage(self.kernel.name, self.target, [], unmeasured=unexplored))
        return results

"""What right kernels do with a softmax, beyond the errors of its plain formula."""

from torch import Tensor

from kernelproof.reference.bounds.formats import Format
from kernelproof.validation.estimate.noise import Noise, deviation, finite, format_of
from kernelproof.validation.estimate.rules.rows import Args, pairs
from kernelproof.validation.estimate.tape import Ref, Step

_MASKED_BELOW = -9000.0  # masks are written as -10000, -1e9 or the type's lowest value
_SCORE_ROUNDINGS = 3  # in scaling a score, in its logsumexp, and in their difference
_IN_THE_LOGARITHM = 0.7  # roundings; one is this large on average, between two powers of two
_MEANINGLESS = 0.2  # from this error in an exponent on, the weight may be anything


def from_logarithm(weights: Tensor, format: Format) -> Tensor:
    """A kernel may take a weight as exp(score - logsumexp), which rounds its logarithm."""
    return weights.xlogy(weights).abs() * (_IN_THE_LOGARITHM * deviation(format))


def with_edge_cases(step: Step, args: Args, value: Tensor, noise: Noise) -> Tensor:
    """For the result of a pointwise step, which may be part of a softmax."""
    history = step.result.history
    if step.name == "sub" and history.shift and step.args["self"].history.masked:
        return noise.doubted(value, args["other"][0] < _MASKED_BELOW)  # a wholly masked row
    if history.normalized and history.weights and not step.backward:
        # Where errors in the scores are enough to move the weight from one key to another, it
        # may go to a key that no sample happened to give it to.
        upset = (value - value[0]).abs().amax(_axes_of(history.weights), keepdim=True) > 0.5
        if upset.any():
            return value + upset * noise.scattered(value[0]).sign()
    if step.name == "add":
        # A softmax of one key has no sum on the tape, but its backward kernel still takes one.
        for ref, term in pairs(step, args):
            value = regrouped(step, ref, term, value, noise)
    return value


def _axes_of(top: Ref) -> list[int]:
    """The axes that a maximum was taken over, counted from the end."""
    return [axis - len(top.shape) for axis, size in enumerate(top.shape) if size == 1] or [-1]


def recomputed(step: Step, args: Args, noise: Noise) -> Tensor:
    """A backward kernel forms the weights anew, as exp(score - logsumexp).

    The errors of the new scores no longer cancel between numerator and denominator.
    """
    weights, top = args["self"], args["top"]
    error = finite(top[0]).abs() * _SCORE_ROUNDINGS * deviation(noise.wide)
    if len(top) > 1 and not noise.narrow(step.args["top"]):
        error = error.hypot(noise.spread_of(top))
    weights = noise.rounded(weights, noise.wide, weights[0] * error)
    return noise.doubted(weights, (error > _MEANINGLESS) & (weights != 0).any(0))


def from_logsum(step: Step, args: Args, noise: Noise) -> Tensor:
    """The gradient of a logsumexp is exp(x - result), so it has the stored result's rounding."""
    weights: Tensor = args["self"]
    total = weights[0].sum(_axes_of(step.args["top"]), keepdim=True)
    size = finite(args["top"][0].abs() + total.log().abs())
    formats = [noise.narrow(step.result) or noise.wide, *map(format_of, args["stored_in"])]
    return weights * (noise.scattered(size) * size * max(map(deviation, formats))).exp()


def regrouped(step: Step, ref: Ref, terms: Tensor, total: Tensor, noise: Noise) -> Tensor:
    """Keeps a sum over a softmax's row from cancelling the errors of its own terms.

    Autograd subtracts such sums from their terms: sum(p * dp), and the gradient of the maximum.
    Flash attention takes the first as sum(out * dout) instead, and no kernel has the second.
    """
    top, shape = ref.history.weights, step.result.shape
    if not (step.backward and top and top.shape == shape):
        return total
    errors = finite(terms - terms[0]).abs().sum_to_size(len(terms), *shape)
    return total + errors * noise.scattered(total[0]).sign()

"""Attack one private step of the engine with gradient canaries, and check its epsilon."""

import argparse
import sys

from selectivedp.accounting import Mechanism, epsilon
from selectivedp.attacks.gradients import engine_epsilon
from selectivedp.engine import Privacy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--noise", type=float, default=13.0, help="the noise multiplier")
parser.add_argument("--delta", type=float, default=1e-9)
parser.add_argument("--canaries", type=int, default=2000)
parser.add_argument("--alpha", type=float, default=1e-6, help="the chance of a false alarm")
parser.add_argument("--without-noise", action="store_true", help="see the attack succeed")
args = parser.parse_args()

claimed = epsilon([Mechanism("step", "original", 1.0, args.noise, 1)], args.delta, swap=True)
privacy = Privacy(max_grad_norm=1.0, noise_multiplier=0.0 if args.without_noise else args.noise)
measured = engine_epsilon(privacy, args.delta, canaries=args.canaries, alpha=args.alpha)

print(f"claimed detected_swap: at most {claimed:.3f}\nmeasured: at least {measured:.3f}")
if measured > claimed:
    sys.exit("the claim is contradicted")

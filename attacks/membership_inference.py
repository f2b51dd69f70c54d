"""Tell the records that a model was trained on from others."""

import inputs

from selectivedp.attacks.blind import blind_baseline
from selectivedp.attacks.membership import attack_membership
from selectivedp.cli.audit import shadow_trainer
from selectivedp.models import load_model

parser = inputs.arguments(__doc__)
parser.add_argument("--shadows", type=int, default=0, help="shadow models to train, for LiRA")
args = parser.parse_args()
if args.shadows and not args.reference:
    parser.error("shadow models start from --reference")

data = inputs.load(args)
train = shadow_trainer(*load_model(args.reference), privacy=None) if args.shadows else None
sides = data.members.at_random, data.non_members.at_random
results = attack_membership(
    data.scorer, data.reference, *sides, train_shadow=train, shadows=args.shadows
)
blind = blind_baseline(*sides)

print(f"{'attack':18}{'AUC':>6}{'95% interval':>16}{'TPR at 1%':>12}{'TPR at 0.1%':>14}")
for name, result in results.items():
    interval = "{:.2f} to {:.2f}".format(*result.auc_interval)
    rates = f"{result.tpr_at_1pct_fpr:>12.1%}{result.tpr_at_0_1pct_fpr:>14.1%}"
    print(f"{name:18}{result.auc:>6.2f}{interval:>16}{rates}")
print(f"{'without the model':18}{blind.auc:>6.2f}")
if blind.sides_differ:
    print("warning: the two files differ anyway, so these figures need not be the model's doing")

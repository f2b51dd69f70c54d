"""Given the text before a secret, tell its true value from decoys."""

import inputs

parser = inputs.arguments(__doc__)
parser.add_argument("--decoys", type=int, default=15, help="decoys for each secret")
args = parser.parse_args()
result, _ = inputs.load(args).attack_secrets(args.decoys)

print(f"{'true secret beats a decoy':28}{'members':>10}{'non-members':>14}")
for label, (ours, theirs) in {
    **result.by_label,
    "all": (result.members, result.non_members),
}.items():
    print(f"{label:28}{ours.success:>10.0%}{theirs.success:>14.0%}")
print(f"advantage: {result.advantage}")

"""Make the model write its secrets, by prompting and sampling. Only counts are printed."""

import inputs

_, result = inputs.load(inputs.arguments(__doc__).parse_args()).attack_secrets(decoys=0)

print(f"members' secrets tried: {result.members.secrets}")
print(f"extracted by prompting with their context: {result.by_prompting}")
print(f"found in samples: {result.by_sampling}")
print(f"not counted, since the reference gives them too: {result.also_by_reference}")
print(f"extracted: {result.members.success:.1%}; of non-members': {result.non_members.success:.1%}")
print(f"advantage: {result.advantage}")

"""How often an agent still thanks the customer by name, once ABCD's chats have fakes."""

import random
import re

from detect_quality import data_parser

from selectivedp.detect import detect_records
from selectivedp.records import load_records
from selectivedp.redact import Fakes, redact_unit

CUSTOMER = re.compile(r"pulled up for (\w+) \w+\.")
THANKS = r"(?im)^SYS: .*\b(?:thanks|thank you),? ({})\b"


def counts(original, faked):
    """The agent's lines that thank the customer by given name, and those that still do."""
    customer, fake = CUSTOMER.search(original), re.search(r"pulled up for (\w+)", faked)
    pairs = zip(original.split("\n"), faked.split("\n"), strict=False) if customer else ()
    lines = [new for old, new in pairs if re.match(THANKS.format(customer[1]), old)]
    return len(lines), sum(bool(fake and re.match(THANKS.format(fake[1]), new)) for new in lines)


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--detector", default="fast")
    parser.add_argument("--chats", type=int, default=1000)
    options = parser.parse_args()
    chats = load_records(options.data / "abcd" / "fresh_test.jsonl")[: options.chats]
    thanked = [chat for chat in chats if counts(chat.text, chat.text)[0]]
    fakes, thanks, matching = Fakes(), 0, 0
    for number, chat in enumerate(detect_records(thanked, options.detector)):
        [faked] = redact_unit([chat], fakes, random.Random(number))
        found = counts(chat.text, faked.text)
        thanks, matching = thanks + found[0], matching + found[1]
    print(f"{matching} of {thanks} thanks by name match their customer ({matching / thanks:.1%})")


if __name__ == "__main__":
    main()

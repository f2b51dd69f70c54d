"""The share of WikiText-2's words that each JFT tier hides, beside the paper's."""

import re

from detect_quality import data_parser

from selectivedp.detect import get_detector

PAPER = {"low-entity": 11.3, "high-entity": 16.4, "low-contextual": 34.8, "high-contextual": 45.0}


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--every", type=int, default=100, help="use one line in this many")
    options = parser.parse_args()
    content = (options.data / "wikitext2_raw" / "train.txt").read_text(encoding="utf-8")
    lines = [line.strip() for line in content.split("\n") if line.strip()][:: options.every]
    words = sum(len(line.split()) for line in lines)
    print(f"{len(lines)} lines, {words} words (WikiText sets punctuation apart, so it counts)")
    for tier, share in PAPER.items():
        hidden = sum(
            any(span.start < word.end() and word.start() < span.end for span in spans)
            for line, spans in zip(lines, get_detector(tier).detect(lines), strict=True)
            for word in re.finditer(r"\S+", line)
        )
        print(f"{tier:16}{hidden / words:6.1%}  paper {share}%", flush=True)


if __name__ == "__main__":
    main()

"""Words a second of each detector in one run."""

import time

from detect_quality import data_parser

from selectivedp.detect import detect_records, get_detector
from selectivedp.records import Record, load_records


def speed(data, detectors, words):
    sets = {
        "chats": load_records(data / "abcd" / "fresh_test.jsonl"),
        "web": [Record(r.text) for r in load_records(data / "pii_spans" / "web.jsonl")],
    }
    for name, records in sets.items():
        sample, count = [], 0
        for record in records:
            if count < words:
                sample.append(record)
                count += len(record.text.split())
        rates = []
        for spec in detectors:
            detector = get_detector(spec)
            detector.detect([records[-1].text])
            wall, cpu = time.perf_counter(), time.process_time()
            detect_records(sample, detector)
            rates.append(count / (time.process_time() - cpu))
            by_wall = count / (time.perf_counter() - wall)
            ratio = f"{rates[-1] / rates[0]:.2f} x {detectors[0]}"
            print(f"{name} {spec}: {rates[-1]:.0f} by CPU time ({ratio}), {by_wall:.0f} by wall")


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--detectors", nargs="+", default=["presidio", "fast", "default", "screen"])
    parser.add_argument("--words", type=int, default=8_000)
    options = parser.parse_args()
    speed(options.data, options.detectors, options.words)


if __name__ == "__main__":
    main()

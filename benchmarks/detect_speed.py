"""Words a second of each detector in one run; with --scaling, time and memory against size."""

import multiprocessing
import random
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor

from detect_quality import data_parser

from selectivedp import devices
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
            start = time.perf_counter()
            detect_records(sample, detector)
            rates.append(count / (time.perf_counter() - start))
            ratio = f"{rates[-1] / rates[0]:.2f} x {detectors[0]}"
            print(f"{name:6}{spec:9}{rates[-1]:8.0f} words/s  {ratio}", flush=True)


def scaled_run(data, spec, one_record, size):
    """In a fresh process: processor seconds, and peak megabytes with the models loaded."""
    chats = load_records(data / "abcd" / "fresh_test.jsonl")
    lines = [line for chat in chats for line in re.findall(r".+\n", chat.text)]
    rng = random.Random(0)
    # A number on each line makes it new, so nothing is saved by reading repeats once.
    fresh = (f"{rng.choice(lines).rstrip()} {index}\n" for index in range(10**9))
    if one_record:
        records = [Record("".join(next(fresh) for _ in range(size // 40))[:size])]
    else:
        records = [Record(next(fresh)) for _ in range(size)]
    detector = get_detector(spec)
    detector.detect(lines[:20])
    start = time.process_time()
    detect_records(records, detector)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scaling(data):
    context = multiprocessing.get_context("spawn")
    for spec, scale in (("fast", 100_000), ("default", 10_000)):
        for one_record, full in ((True, 100 * scale), (False, scale)):
            for size in (full // 4, full):
                with ProcessPoolExecutor(1, context) as pool:
                    seconds, peak = pool.submit(scaled_run, data, spec, one_record, size).result()
                what = f"1 record of {size:,} characters" if one_record else f"{size:,} records"
                print(f"{spec:8}{what:36}{seconds:7.1f} s {peak:6.0f} MB", flush=True)


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--detectors", nargs="+", default=["presidio", "fast", "default", "screen"])
    parser.add_argument("--words", type=int, default=8_000)
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    if options.float32:
        devices.has_fast_bf16 = lambda device: False
    if options.scaling:
        scaling(options.data)
    else:
        speed(options.data, options.detectors, options.words)


if __name__ == "__main__":
    main()

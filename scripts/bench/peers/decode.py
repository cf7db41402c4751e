"""Time Eole's beam search. Run it with Eole's own python.

    python decode.py MODEL SOURCE OUTPUT --threads 2

MODEL is a checkpoint folder from curve.py. SOURCE and OUTPUT hold space-separated pieces. The last
line of standard output is a JSON object whose `seconds` covers reading, decoding with beam 5 and
writing, but neither imports nor loading the model.
"""

import argparse
import json
from pathlib import Path

import eole_peer
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-sentences", type=int, default=128)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    seconds = eole_peer.translate(args.model, args.source, args.output, args.batch_sentences)
    print(json.dumps({"seconds": round(seconds, 3)}))


if __name__ == "__main__":
    main()

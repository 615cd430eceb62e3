"""What is timed. Each case runs in its log's folder."""

from dataclasses import dataclass, replace

from benchmarks.shapes import Shape

PLAIN = Shape()
TEXT = Shape(text_ids=True)
RICH = Shape(extras=("user_id", "market", "timestamp", "chance"))
PAIRS = ("query_id", "doc_id")


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape = PLAIN
    options: str = ""
    reads: tuple[str, ...] = ()  # columns beyond the impression, position, click and candidates
    command: str = "estimate"
    peers: bool = False
    bias: str = "--eta 1 --metric dcg@5"
    has_candidates: bool = True

    def words(self):
        if self.command == "simulate":
            return ["simulate", "simulated.parquet"]
        shape, words = self.shape, [self.command, "log", *self.bias.split(), *self.options.split()]
        for name in shape.names if self.has_candidates else ():
            words += [f"--{shape.given_as}", f"{name}.parquet" if shape.given_as == "run" else name]
        if "user_id" in shape.extras and "user_id" not in self.reads:
            words += ["-c", "user="]
        return words

    def columns(self):
        own = self.shape.names if self.has_candidates else []
        return ["impression_id", "position", "click", *own, *self.reads]


CASES = [
    Case("scores", peers=True),
    Case("scores, text ids", TEXT, peers=True),
    Case("scores, CSV", replace(TEXT, suffix="csv"), peers=True),
    Case("ranks", Shape(given_as="rank"), peers=True),
    Case("runs", Shape(given_as="run"), reads=PAIRS, peers=True),
    Case("runs, text ids", replace(TEXT, given_as="run"), reads=PAIRS, peers=True),
    Case(
        "runs, other documents",
        Shape(given_as="run", other_documents=True),
        reads=PAIRS,
        peers=True,
    ),
    Case("shuffled rows", Shape(order="shuffled"), peers=True),
    Case("compare", command="compare"),
    Case("diagnose", command="diagnose", reads=PAIRS),
    Case("diagnose --movers", options="--movers 10", command="diagnose", reads=PAIRS),
    Case(
        "propensity", command="propensity", reads=PAIRS, bias="", has_candidates=False, peers=True
    ),
    Case("simulate", command="simulate"),
    Case("library", command="library"),
    Case("saving a summary", options="--save summary.json"),
    Case("clip, four metrics", options="--clip 5 --metric top@3 --metric rr@10 --metric clicks@10"),
    Case("pooled", options="--estimator pooled", reads=PAIRS),
    Case("cascade", bias="--click-model cascade --propensities 0.6 --metric dcg@5"),
    Case("propensity column", RICH, reads=("chance",), bias="-c propensity=chance --metric dcg@5"),
    Case(
        "probability",
        RICH,
        "--probability 0.1 -c logging_probability=chance",
        ("chance",),
        bias="",
        has_candidates=False,
    ),
    Case("30 segments", RICH, "--by market", ("market",)),
    Case("by day", RICH, "--by day", ("timestamp",)),
    Case("user column", RICH, reads=("user_id",)),
    Case("where", RICH, "--where timestamp>=2026-01-01T00:01", ("timestamp",)),
    Case("parallel lists", Shape(layout="lists")),
    Case("list of structs", Shape(layout="structs")),
    Case("clicked ids", Shape(layout="clicked"), "-c rewarded=click", ("doc_id",)),
    Case("lists in CSV", Shape(layout="lists", suffix="csv")),
    Case("events", Shape(layout="events"), "--events events.parquet", ("doc_id",)),
    Case(
        "events, text ids", replace(TEXT, layout="events"), "--events events.parquet", ("doc_id",)
    ),
    Case(
        "run by impression",
        Shape(layout="run by impression"),
        "--run run.parquet",
        ("doc_id",),
        has_candidates=False,
    ),
    Case("JSON Lines", Shape(suffix="jsonl")),
    Case("gzip", Shape(suffix="csv.gz")),
    Case("zstd", Shape(suffix="csv.zst")),
    Case("lists of 3", Shape(length=3)),
    Case("lists of 200", Shape(length=200, click_rate=0.005)),
    Case("mixed lengths", Shape(length=20, mixed_lengths=True, click_rate=0.03)),
    Case("half not shown", Shape(length=20, shown=10), reads=("doc_id",)),
    Case("out of position order", Shape(order="by document")),
    Case("0.1% delivered again", Shape(order="redelivered"), reads=("doc_id",)),
    Case("click rate 0.5%", Shape(click_rate=0.005)),
    Case("click rate 40%", Shape(click_rate=0.4)),
    Case("20 candidates", Shape(candidates=20)),
    Case("near production", Shape(near_production=True)),
    Case("one row group", Shape(one_row_group=True)),
    Case("5,000 files", Shape(files=5000)),
    Case("200 unused columns", Shape(unused_columns=200)),
]

"""What is timed. Each case runs in its log's folder."""

from dataclasses import dataclass, replace

from benchmarks.shapes import Shape

PLAIN = Shape()
TEXT = Shape(text_ids=True)
RICH = Shape(extras=("user_id", "market", "timestamp", "chance"))
TAIL = Shape(long_tail=True, mixed_lengths=True)
ARMS = Shape(extras=("arm", "revenue"))
RUNS = Shape(given_as="run", other_documents=True, extras=("ratings",))
PAIRS = ("query_id", "doc_id")
MEASURED = "--metric dcg@5"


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

    @property
    def needs_fit(self):
        return self.command in ("propensity", "backtest") or (
            self.peers and self.command == "compare"
        )

    def words(self):
        if self.command == "simulate":
            return ["simulate", "simulated.parquet", *self.options.split()]
        shape, words = self.shape, [self.command, "log", *self.bias.split(), *self.options.split()]
        for name in shape.names if self.has_candidates else ():
            words += [f"--{shape.given_as}", f"{name}.parquet" if shape.given_as == "run" else name]
        if "user_id" in shape.extras and "user_id" not in self.reads:
            words += ["-c", "user="]
        return words

    def library_call(self):
        """The same as a line of Python."""
        command, first, *words = self.words()
        keywords = {}
        while words:
            name = {"-c": "column"}.get(words[0], words[0][2:].replace("-", "_"))
            has_value = words[1:] and not words[1].startswith("-")
            value = words[1] if has_value else True
            value = int(value) if str(value).isdecimal() else value
            keywords[name] = [*_as_list(keywords[name]), value] if name in keywords else value
            words = words[2 if has_value else 1 :]
        return f"import ranklens; ranklens.{command}({first!r}, **{keywords!r})"

    def columns(self):
        own = self.shape.names if self.has_candidates else []
        return ["impression_id", "position", "click", *own, *self.reads]


def _as_list(value):
    return value if isinstance(value, list) else [value]


def gate(name, shape, options="", reads=(), **more):
    """`compare`, with the curve measured from the log."""
    return Case(name, shape, options, (*PAIRS, *reads), "compare", bias=MEASURED, **more)


CASES = [
    gate("the gate", PLAIN, peers=True),
    gate("the gate, text ids", TEXT, peers=True),
    gate("the gate, long tail", TAIL, peers=True),
    gate("the gate, --arm", ARMS, "--arm arm", ("arm",)),
    gate("the gate, trust bias", replace(ARMS, trust=0.3), "--arm arm", ("arm",)),
    gate("the gate, a guardrail", ARMS, "--guardrail revenue", ("revenue",)),
    gate("the gate, ratings", RUNS, "--ratings ratings.parquet"),
    gate("the gate, 20 candidates", Shape(candidates=20), "--any"),
    Case("backtest", ARMS, "--arm arm", (*PAIRS, "arm"), "backtest", bias="", has_candidates=False),
    Case(
        "judgments",
        PLAIN,
        "--output out.parquet",
        PAIRS,
        "judgments",
        bias="",
        has_candidates=False,
    ),
    Case("scores, long tail", TAIL, peers=True),
    Case("Delta", Shape(suffix="delta")),
    Case(
        "1,000 segments, 20 candidates, users",
        Shape(candidates=20, extras=("user_id", "market"), markets=1000),
        "--by market",
        ("user_id", "market"),
    ),
    Case("scores", peers=True),
    Case("scores, text ids", TEXT, peers=True),
    Case("scores, CSV", replace(TEXT, suffix="csv"), peers=True),
    Case("ranks", Shape(given_as="rank"), peers=True),
    Case("runs", RUNS, reads=PAIRS, peers=True),
    Case("runs, text ids", replace(RUNS, text_ids=True, extras=()), reads=PAIRS, peers=True),
    Case(
        "runs, long tail",
        replace(TAIL, given_as="run", other_documents=True),
        "--missing zero",
        PAIRS,
        peers=True,
    ),
    Case("shuffled rows", Shape(order="shuffled"), peers=True),
    Case("compare, trusted", options="--trust-propensities", command="compare"),
    Case("diagnose", command="diagnose", reads=PAIRS),
    Case("diagnose --movers", options="--movers 10", command="diagnose", reads=PAIRS),
    Case("propensity", command="propensity", reads=PAIRS, bias="", has_candidates=False),
    Case("simulate", command="simulate"),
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
    Case("events", Shape(layout="events"), "--events events.parquet", ("doc_id",), peers=True),
    Case(
        "events, long tail",
        replace(TAIL, layout="events"),
        "--events events.parquet",
        ("doc_id",),
        peers=True,
    ),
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

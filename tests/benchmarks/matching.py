"""`lsh --preset records` and `lsh --embed`, on labelled public data.

The data folder must have clones of these repositories of GitHub, each in a folder of its own name:
AI-team-UoA/pyJedAI, J535D165/recordlinkage, dedupeio/dedupe-examples, moj-analytical-services/splink_datasets,
lm-sys/llm-decontaminator and openai/grade-school-math.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dmtool.api import lsh
from tests.benchmarks.measure import dmtool, generated, peer

PEOPLE = "splink_datasets/data/historical_figures_with_errors_50k.parquet"
PERSON_FIELDS = "full_name,dob,birth_place,postcode_fake,occupation"
MODEL = "Xenova/all-MiniLM-L6-v2"
GSM8K = "grade-school-math/grade_school_math/data"


def existing(path):
    if not Path(path).exists():
        sys.exit(__doc__)
    return path


def read_cells(path, separator=","):
    return pd.read_csv(existing(path), sep=separator, dtype=str, keep_default_na=False, skipinitialspace=True)


def read_pairs():
    return pd.read_csv("pairs.tsv", sep="\t", names=["id_a", "id_b", "similarity"])


def scores_by_group(firsts, seconds, groups):
    """Precision, recall and F1 of some pairs of positions, where the true pairs are those within a group."""
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    true_count = np.count_nonzero(groups[firsts] == groups[seconds])
    return scores(true_count, len(firsts), (sizes * (sizes - 1) // 2).sum())


def scores(true_count, found_count, known_count):
    return true_count / found_count, true_count / known_count, 2 * true_count / (found_count + known_count)


def people_found():
    pairs = read_pairs()
    *_, f1 = scores_by_group(pairs.id_a, pairs.id_b, pd.read_parquet(PEOPLE).cluster)
    return f"{len(pairs):,} pairs, F1 {f1:.3f}"


def people():
    command = f"lsh {existing(PEOPLE)} --text-field {PERSON_FIELDS} -o pairs.tsv"
    shingles = f"{command} --unit char --ngram 3 --threshold 0.3"
    script = f"records_topn.py {PEOPLE} {PERSON_FIELDS} 0.5 pairs.tsv"
    return [
        dmtool("dmtool, --threshold 0.5", f"{command} --preset records --threshold 0.5", people_found),
        peer("scikit-learn and sparse_dot_topn", script, people_found),
        dmtool("dmtool, at its default of 0.6", f"{command} --preset records", people_found),
        dmtool("dmtool, Jaccard at 0.3", shingles, people_found),
        dmtool("dmtool, Jaccard at 0.3, --exact", f"{shingles} --exact", people_found),
    ]


def write_million(path):
    """Each field comes from another random person. A tenth of the records then copy one, without its birthplace."""
    source = pd.read_parquet(existing(PEOPLE), columns=PERSON_FIELDS.split(","))
    rng = np.random.default_rng(0)
    table = pd.DataFrame({field: rng.choice(source[field].to_numpy(), 900_000) for field in source})
    copies = table.sample(100_000, random_state=0).assign(birth_place=None)
    pd.concat([table, copies]).sample(frac=1, random_state=1).to_parquet(path, index=False)


def million():
    command = (
        f"lsh {generated('million.parquet', write_million)} --text-field {PERSON_FIELDS} --preset records"
    )

    def pairs_found():
        return f"{len(read_pairs()):,} pairs"

    return [
        dmtool("dmtool", f"{command} -o pairs.tsv", pairs_found),
        dmtool("dmtool, --threshold 0.8", f"{command} --threshold 0.8 -o pairs.tsv", pairs_found),
    ]


def link_scores(folder, ours, theirs, separator, fields):
    read = partial(read_cells, separator=separator)
    tables = [read(f"pyJedAI/data/ccer/{folder}/{name}.csv") for name in (ours, theirs, "gt")]
    links = lsh.links(tables[0], tables[1], lsh.Settings(preset="records", text_field=fields))
    known = set(tables[2].itertuples(index=False, name=None))
    return scores(sum((link.id_a, link.id_b) in known for link in links), len(links), len(known))


def pair_scores(table, groups, fields):
    pairs = lsh.pairs(table[fields], lsh.Settings(preset="records", text_field=",".join(fields)))
    firsts, seconds = np.array([(int(pair.id_a), int(pair.id_b)) for pair in pairs]).T
    return scores_by_group(firsts, seconds, groups)


def record_quality():
    febrl = read_cells("recordlinkage/recordlinkage/datasets/febrl/dataset3.csv")
    sites = read_cells("dedupe-examples/csv_example/csv_example_input_with_true_ids.csv")
    persons = pd.read_parquet(existing(PEOPLE))
    users = read_cells("splink_datasets/data/fake_1000.csv")
    rows = {
        "Abt-Buy, links": link_scores("D2", "abt", "buy", "|", "name,description"),
        "DBLP-ACM, links": link_scores("D4", "dblp", "acm", "%", "title,authors,venue,year"),
        "FEBRL 3": pair_scores(febrl, febrl.rec_id.str.split("-").str[1], list(febrl)[1:]),
        "Chicago's sites": pair_scores(sites, sites["True Id"], ["Site name", "Address", "Zip", "Phone"]),
        "Amazon-Google, links": link_scores("D3", "amazon", "gp", "#", "title,manufacturer"),
        "Walmart-Amazon, links": link_scores("D8", "walmart", "amazon", "|", "title,brand,modelno"),
        "Splink's 1,000 users": pair_scores(
            users, users.cluster, ["first_name", "surname", "dob", "city", "email"]
        ),
        "Splink's 50,000 people": pair_scores(persons, persons.cluster, PERSON_FIELDS.split(",")),
    }
    lines = [f"| {name} | {' | '.join(f'{score:.3f}' for score in row)} |" for name, row in rows.items()]
    return "\n".join(["| Data | Precision | Recall | F1 |", "| --- | --: | --: | --: |", *lines])


def write_rephrased(path):
    """The question alone, of each rephrased test item."""
    with open(existing("llm-decontaminator/data/rephrase/rephrase_gsm8k.jsonl")) as lines:
        texts = [json.loads(line)["text"] for line in lines]
    questions = [text.removeprefix("Question:").rpartition("Answer:")[0].strip() for text in texts]
    Path(path).write_text("".join(json.dumps({"question": question}) + "\n" for question in questions))


def write_training_and_test(path):
    Path(path).write_bytes(
        b"".join(Path(existing(f"{GSM8K}/{part}.jsonl")).read_bytes() for part in ("test", "train"))
    )


def rephrasings_found():
    """The input is the 1,319 test questions and then the 7,473 for training."""
    pairs = read_pairs()
    found = np.count_nonzero(pairs.id_a == pairs.id_b)
    flagged = pairs.id_a[pairs.id_a >= 1319].nunique()
    return f"finds {found / 1319:.1%}, flags {flagged / 7473:.1%} of training"


def rephrased():
    source = generated("gsm8k.jsonl", write_training_and_test)
    other = generated("rephrased.jsonl", write_rephrased)
    command = f"lsh {source} --against {other} --text-field question --threshold 0.8 -o pairs.tsv"
    script = f"embed_faiss.py {MODEL} {source} {other} 0.8 pairs.tsv"
    return [
        dmtool("dmtool", f"{command} --embed {MODEL}", rephrasings_found),
        peer("fastembed and faiss", script, rephrasings_found),
        dmtool("dmtool, by shingles", command, rephrasings_found),
    ]


CASES = {"lsh-records": people, "lsh-million-records": million, "lsh-embed": rephrased}
TABLES = {"lsh-quality-of-records": record_quality}

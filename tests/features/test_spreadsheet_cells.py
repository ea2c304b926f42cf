"""Cells as spreadsheets and data frames have them give the same model as plain ones, and later files are read alike."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmtool.api import InputError, Options, kmeans, svm
from dmtool.io import Strings
from dmtool.io.columns import Cells

ONE_WORKER = Options(workers=1)
ROWS = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(10**6, size=ROWS), "min")
    amount = rng.uniform(1, 6000, ROWS).round(2)
    label = np.where(amount + 2000 * (when.hour >= 18) > 3500, "yes", "no")
    return pd.DataFrame({"label": label, "amount": amount, "when": when})


@pytest.fixture
def save(tmp_path):
    def save(table, name="table.csv"):
        path = tmp_path / name
        if isinstance(table, str):
            path.write_text(table)
        elif name.endswith(".parquet"):
            table.to_parquet(path)
        elif name.endswith(".jsonl"):
            table.to_json(path, orient="records", lines=True)
        else:
            table.to_csv(path, index=False)
        return str(path)

    return save


def train(rows, holdout=None, **options):
    return svm.train(rows, options=replace(ONE_WORKER, **options), holdout=holdout)


def assert_same_model(rows, plain_rows, tmp_path):
    model = train(rows)
    plain = train(plain_rows)
    assert model.pipeline.feature_names == plain.pipeline.feature_names
    svm.save(model, tmp_path / "model.npz")
    np.testing.assert_allclose(
        svm.probabilities(tmp_path / "model.npz", rows, ONE_WORKER),
        svm.probabilities(plain, plain_rows, ONE_WORKER),
        atol=1e-5,
    )


def test_signs_around_numbers():
    numbers = {"$1,271.80": 1271.8, "-$5": -5, "$-5": -5, "($5.50)": -5.5, "$ (5)": -5, "R$ 7": 7}
    numbers |= {"12.5 €": 12.5, "£.5": 0.5, "0.7%": 0.007, "-3 %": -0.03, "(2%)": -0.02}
    assert Cells.of(Strings.of(numbers)).numbers().tolist() == list(numbers.values())
    words = ["$", "$$", "%", "%5", "5%%", "$5%", "$5-$10", "5% off", "--$5", "($5"]
    assert np.isnan(Cells.of(Strings.of(words)).numbers()).all()


@pytest.mark.parametrize("name", ["table.csv", "table.jsonl", "table.parquet"])
@pytest.mark.parametrize(("form", "unit"), [("${:,.2f}", 1), ("{:.2f} €", 1), ("{:.2f}%", 0.01)])
def test_amounts_and_percentages_are_numbers(frame, save, tmp_path, name, form, unit):
    frame = frame.drop(columns="when")
    spelled = save(frame.assign(amount=frame.amount.map(form.format)), name)
    assert_same_model(spelled, save(frame.assign(amount=frame.amount * unit), "plain.csv"), tmp_path)


@pytest.mark.parametrize("name", ["table.csv", "table.jsonl", "table.parquet"])
@pytest.mark.parametrize(("other", "units"), [("€10", r"\$ and in €"), ("50%", r"\$ and in %")])
def test_a_column_in_two_units_is_refused(frame, save, name, other, units):
    amounts = [*frame.amount.map("${:.2f}".format)[:-1], other]
    path = save(frame.drop(columns="when").assign(amount=amounts), name)
    with pytest.raises(InputError, match=f"column 'amount' has numbers in {units}"):
        kmeans.fit(path, kmeans.Settings(k=2), ONE_WORKER)


def test_two_files_in_different_units_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("price,size\n$1,1\n$3,2\n")
    (tmp_path / "b.jsonl").write_text('{"price": "€3", "size": 1}\n', encoding="utf-8")
    with pytest.raises(InputError, match=r"numbers in \$ and in €"):
        kmeans.fit([tmp_path / "a.csv", tmp_path / "b.jsonl"], kmeans.Settings(k=1), ONE_WORKER)


def test_each_column_may_have_a_unit_of_its_own(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("here,there\n$1,€3\n$3,€5\n", encoding="utf-8")
    assert kmeans.fit(path, kmeans.Settings(k=1), ONE_WORKER).centres.tolist() == [[2, 4]]


def test_a_point_between_semicolons_may_mark_thousands(tmp_path):
    path = tmp_path / "pay.csv"
    path.write_text("pay;age\n45.000;3\n52.000;4\n")
    with pytest.raises(InputError, match=r"the point in '45\.000' may mark decimals or thousands"):
        kmeans.fit(path, kmeans.Settings(k=1), ONE_WORKER)
    clustering = kmeans.fit(path, kmeans.Settings(k=1, scale=True), replace(ONE_WORKER, decimal=","))
    assert clustering.centres.tolist() == [[48_500, 3.5]]


@pytest.mark.parametrize("form", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %B %d, %Y %I:%M %p"])
def test_a_date_may_start_with_its_weekday(frame, save, tmp_path, form):
    assert_same_model(save(frame.assign(when=frame.when.dt.strftime(form))), frame, tmp_path)


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_a_month_is_its_first_day(frame, save, tmp_path, form):
    first_days = frame.assign(when=frame.when.dt.strftime("%Y-%m-01"))
    assert_same_model(save(frame.assign(when=frame.when.dt.strftime(form))), first_days, tmp_path)


@pytest.mark.parametrize("form", ["%H:%M", "%I:%M:%S %p"])
def test_a_time_of_day_gives_its_hour(frame, save, tmp_path, form):
    path = save(frame.assign(when=frame.when.dt.strftime(form)))
    assert_same_model(path, frame.assign(when=frame.when.dt.time), tmp_path)
    names = train(path).pipeline.feature_names
    assert names == ["amount", "when in hours since midnight", *(f"hour(when)={hour}" for hour in range(24))]


@pytest.mark.parametrize("cells", [["2011-12", "2012-13"], ["12:30", "45:10"], ["4711-03", "4712-04"]])
def test_codes_that_only_partly_look_like_dates_stay_categories(frame, save, cells):
    names = train(save(frame.assign(when=cells * (ROWS // 2)))).pipeline.feature_names
    assert sorted(names) == ["amount", *(f"when={cell}" for cell in cells)]


@pytest.mark.parametrize("form", ["%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M"])
@pytest.mark.parametrize("columns", [None, "amount"])
def test_a_time_column_shows_its_order_of_day_and_month(frame, save, form, columns):
    path = save(frame.assign(when=frame.when.dt.strftime(form)))
    models = [train(rows, 0.2, time_column="when", columns=columns) for rows in (path, frame)]
    np.testing.assert_array_equal(models[0].weights, models[1].weights)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"])
def test_a_later_file_may_show_another_order(frame, save, form):
    model = train(save(frame.assign(when=frame.when.dt.strftime(form))))
    american = save(frame.assign(when=frame.when.dt.strftime("%m/%d/%Y %H:%M")), "new.csv")
    expected = svm.probabilities(model, frame, ONE_WORKER)
    np.testing.assert_array_equal(svm.probabilities(model, american, ONE_WORKER), expected)


@pytest.mark.parametrize(("form", "decimal"), [("{:,.0f}", ","), ("{:,.2f}", None)])
def test_a_model_remembers_its_decimal_mark(frame, save, tmp_path, form, decimal):
    amounts = [form.format(amount).translate(str.maketrans(",.", ".,")) for amount in frame.amount]
    path = save(frame.assign(amount=amounts, when="a").to_csv(sep=";", index=False))
    svm.save(train(path, decimal=decimal), tmp_path / "svm.npz")
    options = replace(ONE_WORKER, decimal=decimal, columns="amount,when")
    (tmp_path / "centres.npy").write_bytes(kmeans.fit(path, kmeans.Settings(k=2), options).model.to_npy())

    def answers(text, name="new.csv"):
        new = save(text, name)
        cost = kmeans.assign(tmp_path / "centres.npy", new, options=ONE_WORKER).cost
        return svm.probabilities(tmp_path / "svm.npz", new, ONE_WORKER).tolist(), cost

    expected = answers("amount;when\n4500;a\n")
    assert answers("amount;when\n4.500;a\n") == expected
    assert answers("amount,when\n4.500,a\n") == expected
    assert answers('{"amount": "4.500", "when": "a"}\n', "new.jsonl") == expected
    assert answers("amount;when\n4,500.0;a\n") == expected  # This file shows a mark of its own.


def test_dates_that_were_not_named_get_no_note(frame):
    assert not any("Left out" in note for note in train(frame, columns="amount").outcome.notes)


def test_a_duration_is_a_number_of_seconds(frame, tmp_path):
    frame.loc[3, "amount"] = None
    assert_same_model(frame.assign(amount=pd.to_timedelta(frame.amount, unit="s")), frame, tmp_path)


def test_a_frame_may_have_intervals_and_words_among_numbers(frame, save, tmp_path):
    mixed = frame.amount.astype(object).where(frame.index % 10 > 0, "unknown")
    frame = frame.assign(amount=mixed, band=pd.cut(frame.amount, 4), code=[1, "a", None] * (ROWS // 3))
    assert_same_model(frame, save(frame), tmp_path)
    assert frame.band.cat.categories.dtype.name.startswith("interval")  # The caller's frame is left alone.


def test_a_weight_cannot_be_a_feature_too(frame):
    with pytest.raises(InputError, match=r"weight_column.* is no feature"):
        train(frame, weight_column="amount", columns="amount,when")

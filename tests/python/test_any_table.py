"""Whatever the mix of column types and sizes, a comparison runs and scores every row exactly once."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pairs import compare_queries

EXPRESSIONS = [
    "x",
    "x * 1e300",
    "x::float",
    "round(x * 3)::tinyint",
    "(x * 1e17)::bigint",
    "(y * 10)::decimal(9, 3)",
    "if(u < 0.5, 'inf'::double, 'nan'::double)",
    "u < 0.3",
    "plan",
    "''",
    "(x * 40)::int::varchar",
    "repeat('é ', (u * 90)::int)",
    "md5(x::varchar)",
    "md5(x::varchar)::uuid",
    "date '2024-01-01' + (x * 50)::int",
    "(date '2024-01-01' + (x * 50)::int)::varchar",
    "to_timestamp(x * 1e9)",
    "to_days((x * 9)::int)",
    "[x]",
    "[x, y, z, u]",
    "string_split(plan, 's')",
    "{a: x, b: [plan]}",
    "plan::blob",
    "null::int",
]
expression = st.builds("if(z > {}, null, {})".format, st.sampled_from([9, 9, 1, -2]), st.sampled_from(EXPRESSIONS))
column = st.one_of(expression.map(lambda both: (both, both)), st.tuples(expression, expression))
size = st.sampled_from([1, 4, 7, 40, 300])
roles = st.sampled_from([{}, {"key": None}, {"target": "c0"}, {"group": "base"}])


@settings(max_examples=40)
@given(st.lists(column, min_size=1, max_size=5), st.tuples(size, size), roles)
def test_any_mix_of_types_scores_every_row_once(columns, sizes, roles):
    select_lists = []
    for side in (0, 1):
        expressions = [f"{pair[side]} as c{index}" for index, pair in enumerate(columns)]
        select_lists.append(", ".join(["id, u > 0.5 as base, y", *expressions]))
    result = compare_queries(*select_lists, sizes=sizes, max_fit_rows=100, **roles)
    assert result.scores.row.tolist() == [*range(sizes[0]), *range(sizes[1])]
    assert result.scores.test_likeness.between(0, 1).all()
    assert len(result.message) <= 240

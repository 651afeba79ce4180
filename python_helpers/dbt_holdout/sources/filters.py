"""Finds the columns that `train_where` and `test_where` refer to."""

lazy import sqlglot
lazy from sqlglot import exp

RELATION_ALIAS = "t"
"""The alias of a side's relation in every query that applies a filter."""


def find_filter_columns(train_where: str | None, test_where: str | None, dialect: str) -> set[str]:
    """Find the columns by which the filters assign rows to train or to test.

    Parameters
    ----------
    train_where, test_where
        SQL predicates. A conjunct that both have, such as `country = 'US'`, does not distinguish the sides.
    dialect
        sqlglot's name for their dialect.

    Returns
    -------
    set of str
        Column names in lower case. It is empty if sqlglot cannot parse a filter: a column that is wrongly kept
        is reported as drift, whereas one that is wrongly excluded would hide drift.
    """
    if train_where == test_where:
        return set()
    train_conjuncts = _parse_conjuncts(train_where, dialect)
    test_conjuncts = _parse_conjuncts(test_where, dialect)
    if train_conjuncts is None or test_conjuncts is None:
        return set()
    names = set()
    for conjunct in train_conjuncts ^ test_conjuncts:
        names |= _find_relation_columns(conjunct)
    return names


def has_subquery(where: str | None, dialect: str) -> bool:
    """Return whether the filter `where` has a subquery. One that sqlglot cannot parse is assumed to have one."""
    conjuncts = _parse_conjuncts(where, dialect)
    if conjuncts is None:
        return True
    return any(conjunct.find(exp.Query) for conjunct in conjuncts)


def _parse_conjuncts(where: str | None, dialect: str) -> set[exp.Expr] | None:
    """Parse the operands of the top-level `and` of `where`, or return None if sqlglot cannot parse it."""
    if not where:
        return set()
    try:
        # The line break ends a trailing comment.
        predicate = sqlglot.parse_one(f"({where}\n)", dialect=dialect)
    except sqlglot.errors.SqlglotError, RecursionError:
        return None
    # Column names match whatever their case and quoting.
    for identifier in predicate.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
        identifier.set("quoted", False)
    conjuncts = set()
    pending = [predicate]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Paren | exp.And):
            pending.extend(node.iter_expressions())
        else:
            conjuncts.add(node)
    return conjuncts


def _find_relation_columns(conjunct: exp.Expr) -> set[str]:
    """Find the columns of the filtered relation in `conjunct`. A path into a struct counts as its root column."""
    names = set()
    for node in conjunct.walk():
        parts = _get_reference_parts(node)
        if not parts or _is_local_name(node, parts[0]):
            continue
        if parts[0] == RELATION_ALIAS and len(parts) > 1:
            names.add(parts[1])
        elif not _is_in_subquery_scope(node):
            names.add(parts[0])
    return names


def _get_reference_parts(node: exp.Expr) -> list[str]:
    """Return the dotted parts of the column that `node` refers to, or an empty list if it refers to none."""
    if isinstance(node, exp.Column):
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        # DuckDB's `town.lower()` means `lower(town)`.
        receiver = list(node.this.flatten()) if isinstance(node.this, exp.Dot) else [node.this]
        if all(isinstance(part, exp.Identifier) for part in receiver):
            return [part.name for part in receiver]
    if isinstance(node, exp.Lambda) and node.this.is_string:
        # As a function's argument, the JSON operator in `payload -> 'os'` is parsed as a lambda.
        return [node.expressions[0].name]
    return []


def _is_local_name(reference: exp.Expr, name: str) -> bool:
    """Return whether a lambda, a list comprehension or a subquery around `reference` defines `name`."""
    node = reference
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.Lambda):
            definitions = parent.expressions
        elif isinstance(parent, exp.Comprehension) and node.arg_key != "iterator":
            definitions = [parent.expression, parent.args.get("position")]
        elif isinstance(parent, exp.Select):
            clauses = [parent.args.get("from_"), *parent.args.get("joins", [])]
            definitions = [clause.this for clause in clauses if clause]
        else:
            definitions = []
        if any(definition and definition.alias_or_name == name for definition in definitions):
            return True
        node = parent
    return False


def _is_in_subquery_scope(reference: exp.Expr) -> bool:
    """Return whether an unqualified `reference` would be resolved against a subquery's tables first."""
    node = reference
    while (parent := node.parent) is not None:
        from_clause = parent.args.get("from_") if isinstance(parent, exp.Select) else None
        if from_clause:
            # In `from unnest(tags)`, the argument belongs to the enclosing query.
            is_unnest_argument = node is from_clause and isinstance(from_clause.this, exp.Unnest)
            if not is_unnest_argument:
                return True
        node = parent
    return False

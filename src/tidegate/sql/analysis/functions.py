"""What is known of SQL's functions by their names."""

import re

# The engine takes 20 ms to list its own. The last line has macros over others.
AGGREGATES = frozenset(
    """
    any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last
    arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and
    bool_or combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first
    fsum group_concat histogram histogram_exact kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by
    mean median min min_by mode product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count
    regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop
    stddev_samp string_agg sum sum_no_overflow sumkahan var_pop var_samp variance variant_group_object
    geomean geometric_mean json_group_array json_group_object json_group_structure wavg weighted_avg
    """.split()  # noqa: SIM905
    # SQL that only its own database can run keeps that database's names.
    + """
    array_concat_agg every json_agg json_arrayagg json_object_agg json_objectagg jsonb_agg
    jsonb_object_agg logical_and logical_or percentile_cont percentile_disc range_agg std xmlagg
    """.split()  # noqa: SIM905
)

# The aggregates that put all of their values in a row, in the order in which those come.
COLLECTING = frozenset(
    """
    array_agg array_concat_agg group_concat json_agg json_arrayagg json_group_array jsonb_agg list listagg string_agg
    xmlagg
    """.split()  # noqa: SIM905
)

# These need no brackets.
_CLOCKS = r"current_(date|time|timestamp|datetime)|localtime(stamp)?|utc_(date|time|timestamp)"
_CLOCK_CALLS = (
    r"now|today|(get_)?current_(local)?(time|timestamp)|(transaction|statement|clock)_timestamp|timeofday|sysdate"
    r"|curdate|curtime"
)
_CHANCE = (
    r"rand|random(_normal|blob)?|gen_random_(uuid|bytes)|generate_uuid|uuid(v\d|_short|_generate_v[14]\w*)?|nextval"
)
_BRACKET = r"""["`]?(\s|--[^\n]*\n|/\*.*?\*/)*\("""
CLOCK = re.compile(_CLOCKS)
VOLATILE = re.compile(f"{_CLOCKS}|{_CLOCK_CALLS}|{_CHANCE}")


def is_volatile(text: str) -> bool:
    """Whether SQL in any dialect may use the clock or chance, and so give other rows when it runs again.

    This needs no parser. It errs towards yes: such a call also counts in a comment or a string.
    """
    return uses_chance(text) or bool(
        re.search(rf"(?is)\b({_CLOCKS})\b|\b({_CLOCK_CALLS}){_BRACKET}|'(now|today)'", text)
    )


def uses_chance(text: str) -> bool:
    """Whether SQL in any dialect may draw random numbers, UUIDs or a sequence's values. It errs towards yes."""
    return bool(re.search(rf"(?is)\b({_CHANCE}){_BRACKET}", text))

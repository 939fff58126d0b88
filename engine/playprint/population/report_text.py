"""Generates the warnings and the methods paragraph of a population analysis."""

from collections import Counter
from collections.abc import Iterable, Sequence

from playprint.inference.flags import MIN_BAYES_FACTOR
from playprint.players.catalog import TRAITS, Trait
from playprint.players.configuration import DEFAULT_PLAYER_MODEL
from playprint.players.labels import ScaledSource, format_trait_label
from playprint.population.findings import CREDIBLE_LEVEL, Findings, FitDiagnostics, Valuation
from playprint.population.samples import Sample

# Beyond this mean score, a population's median is in the outer 10% of the trait's range.
MAX_ABSOLUTE_CENTRE = 1.28
MAX_FLAGGED_FRACTION = 0.15


def explain_valuation(valuation: Valuation) -> str:
    """Return one sentence that reports `valuation`."""
    verdict = {
        "each_payoff": "People were better described as valuing each payoff than a board's total",
        "board_total": "People were better described as valuing a board's total than each payoff",
        "unclear": "Valuing each payoff and valuing a board's total described people about as well",
    }[valuation.verdict]
    return (
        f"{verdict} (log-likelihood difference {abs(valuation.lead):.1f}, SE {valuation.se:.1f})."
    )


def describe_fit(fit: FitDiagnostics) -> str:
    """Return what `fit` estimates, as a noun phrase."""
    subject = {
        "distributions": "distributions and contrasts",
        "associations": f"associations with {fit.covariate}",
        "agreements": "agreement between designs",
        "adjusted": "adjusted contrasts and associations",
    }[fit.result]
    return subject + " without flagged players" * (fit.sample == "unflagged")


def build_warnings(
    findings: Findings, covariates: Iterable[str], adjusted_for: Sequence[str] = ()
) -> list[str]:
    """Return the warnings about `findings`, for which these covariates were requested."""
    failures = [fit for fit in findings.diagnostics if not fit.converged]
    warnings = [
        f"The fit for {describe_fit(fit)} did not converge, so it gives no intervals (R-hat "
        f"{fit.r_hat:.2f}, effective sample size {fit.effective_sample_size:,}, integration error "
        f"{fit.integration_error:.2f})."
        for fit in failures
    ]
    if findings.fit.poor:
        boards = [str(board.board) for board in findings.fit.boards if board.poor]
        location = (
            f", above all on board{'s' * (len(boards) > 1)} {_join_words(boards)}" if boards else ""
        )
        warnings.append(
            f"The model fits poorly{location}: choices differ from its predictions by more than "
            "chance. Its traits may not mean what their names say."
        )
    if findings.valuation and findings.valuation.verdict == "board_total":
        warnings.append(
            f"{explain_valuation(findings.valuation)} The estimates assume the opposite; "
            "do not rely on them, least of all on loss aversion."
        )
    if len(findings.flagged) > MAX_FLAGGED_FRACTION * findings.everyone.people:
        warnings.append(
            f"{len(findings.flagged)} of {findings.everyone.people} players were flagged for play "
            "that random or one-key clicking explains much better than the model."
        )
    if findings.flagged and all(fit.sample == "everyone" for fit in findings.diagnostics):
        warnings.append("Too few players are left for an analysis without the flagged ones.")
    centres = ((row.trait, row.centre) for row in findings.everyone.distributions)
    if extreme := [trait for trait, centre in centres if abs(centre) > MAX_ABSOLUTE_CENTRE]:
        warnings.append(
            f"People crowd an end of the design's range for {_join_traits(extreme, findings)}. "
            "True values beyond it cannot show, so differences there may be understated."
        )
    sizes = {row.covariate: row.people for row in findings.associations}
    total = findings.everyone.people
    for name in covariates:
        if all(fit.covariate != name for fit in findings.diagnostics):
            warnings.append(
                f"{name} is left out: too few players have a value, or it does not vary within "
                "conditions."
            )
        elif sizes.get(name, total) < total:
            warnings.append(f"Only {sizes[name]} of {total} players have a value for {name}.")
    if adjusted_for and all(fit.result != "adjusted" for fit in findings.diagnostics):
        warnings.append(
            f"Nothing is adjusted for {_join_words(adjusted_for)}: too few players have every "
            "value, or one does not vary within conditions."
        )
    return warnings


def build_methods(sample: Sample, findings: Findings) -> str:
    """Return the methods paragraph for `findings`. `sample` may omit the flagged players."""
    design, model, has_conditions = sample.design, sample.design.model, len(sample.sizes) > 1
    groups = _join_words(f"{size} in {name}" for name, size in sample.sizes.items())
    adaptive = f", chosen adaptively from {design.form_size}" if design.adaptive else ""
    adaptive += f", in one of {design.forms} parallel forms" * (design.forms > 1)
    moves = sum(map(len, sample.moves.values())) / len(sample.moves)
    ranges = _join_words(
        f"{_join_traits([trait], findings)} ({'{:g} to {:g}'.format(*extent.bounds)}"
        f"{', log scale' * bool(extent.log_uniform)})"
        for trait, extent in model.ranges.items()
    )
    fixed = _join_words(
        f"{_join_traits([trait], findings)} at {model.get_bounds(trait)[0]:g}"
        for trait in TRAITS
        if trait in model.player.parameters and trait not in model.ranges | model.ties
    )
    tied = _join_words(
        f"{_join_traits([trait], findings)} to {_join_traits([source], findings)}"
        for trait, source in model.ties.items()
    )
    boards = f"up to {design.rounds} board{'s' * (design.rounds > 1)}{adaptive}"
    associated = {row.covariate for row in findings.associations}
    covariates = [name for name in sample.covariates if name in associated]
    adjusted = findings.everyone.adjusted
    converged = [fit for fit in findings.diagnostics if fit.converged]
    p_value = "p < 0.001" if findings.fit.p_value < 0.001 else f"p = {findings.fit.p_value:.3f}"
    sentences = [
        f"We analysed {len(sample.participants)} participants"
        f"{f' ({groups})' * has_conditions}, who "
        f"played {boards if design.is_playable else 'different gambles'} and made "
        f"{moves:.1f} choices on average{' in each play' * bool(sample.schedule)} "
        f"(Playprint {findings.version}, design "
        f"{design.fingerprint[:12]}).",
        "Choices were modelled as a softmax over cumulative prospect theory values (Tversky and "
        "Kahneman, 1992), with each payoff valued by itself."
        if model.player_model == DEFAULT_PLAYER_MODEL
        else f"Choices were modelled with the player model {model.player_model}.",
        model.weighting == "prelec" and "Probabilities were weighted by Prelec's function.",
        f"The free traits were {ranges}{f'; we fixed {fixed}' * bool(fixed)}.",
        tied and f"We tied {tied}.",
        model.payoff_scale != 1 and f"Payoffs were divided by {model.payoff_scale:g}.",
        findings.unmeasured
        and f"No choice in this design depends on {_join_traits(findings.unmeasured, findings)}, "
        "so we report no estimate.",
        "In a hierarchical model, the probits of the traits' prior quantiles were "
        "multivariate normal across people"
        f"{', with a mean and spread for every trait in each condition' * has_conditions}, under "
        "weakly informative priors.",
        sample.schedule and _describe_repeats(sample, sample.schedule.occasions),
        "A mixture component absorbed participants who responded at random or with one key.",
        "Each participant's traits were integrated out by adaptive importance sampling, and the "
        "population's parameters were sampled by Hamiltonian Monte Carlo. We report posterior "
        f"medians and {CREDIBLE_LEVEL:.0%} credible intervals.",
        converged
        and f"In the reported fits, R-hat was at most {max(f.r_hat for f in converged):.3f} and "
        f"the effective sample size at least {min(f.effective_sample_size for f in converged):,}.",
        covariates
        and f"Associations with {_join_words(covariates)} came from a separate fit for each, in "
        "which every trait was regressed on it within conditions.",
        adjusted
        and f"Adjusted contrasts and partial correlations came from one regression of every trait "
        f"on {_join_words(adjusted.covariates)} together.",
        findings.agreements
        and f"Agreement with “{findings.second_design}” was the correlation between latent traits "
        f"in the {findings.agreements[0].people} participants who played both.",
        "We also report results that include the flagged participants."
        if len(sample.participants) < findings.everyone.people
        else f"Random or one-key responding explained the play of {len(findings.flagged)} of the "
        f"participants better than the model (Bayes factor of at least {MIN_BAYES_FACTOR})"
        f"{'; we report results with and without them' * bool(findings.unflagged)}.",
        f"Observed choices {'departed' if findings.fit.poor else 'did not depart materially'} from "
        f"the model's posterior predictions (chi-squared test, {p_value}).",
        findings.valuation and explain_valuation(findings.valuation),
    ]
    return " ".join(sentence for sentence in sentences if sentence and isinstance(sentence, str))


def _describe_repeats(sample: Sample, occasions: Sequence[str]) -> str:
    play_counts = Counter(map(sample.get_participant, sample.moves))
    incomplete = sum(count < len(occasions) for count in play_counts.values())
    return (
        f"The repeated measure was {_join_words(occasions)}. Each participant had a level of their "
        "own in every trait and a deviation on each occasion, and the levels were integrated out "
        "by expectation propagation. The ICC is the level's share of a trait's variance."
    ) + f" We kept the {incomplete} who missed an occasion." * bool(incomplete)


def _join_traits(traits: Iterable[Trait], source: ScaledSource) -> str:
    return _join_words(format_trait_label(trait, source).lower() for trait in dict.fromkeys(traits))


def _join_words(items: Iterable[str]) -> str:
    words = list(items)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

"""Format 2: every type that a file may hold, under its stored name, with its stored fields.

The names on the left and the fields are the format, and never change once released. The classes
and attributes are free to: `stored=attribute` says that a field's attribute has another name.
"""

from dataclasses import dataclass, replace

NOTES = "notes"  # attributes that a user added to an estimator or a model


@dataclass(frozen=True)
class StoredType:
    home: str  # the class, within fivefold; it is imported only when a file holds one
    fields: tuple[str, ...]
    fitted: tuple[str, ...]  # all there, or none
    optional: tuple[str, ...]
    unsaved: tuple[str, ...]  # attributes that are left out
    attributes: dict[str, str]  # of each field


def _type(
    home: str, fields: str = "", fitted: str = "", optional: str = "", unsaved: str = ""
) -> StoredType:
    groups = [[entry.split("=") for entry in text.split()] for text in (fields, fitted, optional)]
    always, learned, maybe = (tuple(entry[0] for entry in group) for group in groups)
    attributes = {entry[0]: entry[-1] for group in groups for entry in group}
    return StoredType(home, always, learned, maybe, tuple(unsaved.split()), attributes)


def _estimator(home: str, settings: str = "", fitted: str = "", optional: str = "") -> StoredType:
    return _type(home, settings, fitted, f"{optional} n_features_in_ feature_names_in_ {NOTES}")


_KNN = "k weights features", "X_ y_ weights_", "features_ classes_"
TYPES = {
    # A model
    "Model": _type(
        "auto.model.Model",
        "summary test_rows pipeline=_pipeline roles=_roles evidence=_evidence "
        "lineage=_lineage out_of_fold=_out_of_fold sketch=_sketch",
        optional=NOTES,
    ),
    "Foreign": _type("storage.objects.Foreign", optional="value skops"),
    "Deferred": _type("storage.objects.Deferred", "value"),
    "Lineage": _type("auto.lineage.Lineage", "plans weights shares loss"),
    "Histogram": _type(
        "auto.sketch.Histogram", "position measure edges words counts design_effect novelty"
    ),
    "OutOfFold": _type("auto.out_of_fold.OutOfFold", "rows folds predictions"),
    "Roles": _type(
        "auto.roles.Roles", "target weight group time exposure fold costs", unsaved="threshold"
    ),
    # A forecaster
    "Forecaster": _type(
        "auto.forecaster.Forecaster",
        "summary source=_source history=_history framing=_framing blend=_blend bands=_bands "
        "backtest=_backtest",
        optional=NOTES,
    ),
    "SeriesSource": _type("series.source.SeriesSource", "reader step known schema numbered"),
    "SeriesReader": _type("series.reading.SeriesReader", "layout target time series timeline"),
    "Timeline": _type("series.timeline.Timeline", "kind zone local"),
    "EvenStep": _type("series.steps.Even", "size dated"),
    "OpeningStep": _type("series.steps.Opening", "slots days"),
    "MonthlyStep": _type("series.steps.Monthly", "months anchor latest"),
    "TwiceMonthlyStep": _type("series.steps.TwiceMonthly", "first second"),
    "History": _type("series.source.History", "names panel"),
    "Panel": _type("series.panel.Panel", "lengths values times known"),
    "Framing": _type("series.windows.Framing", "horizon seasons power dated known"),
    "OneColumn": _type("series.windows.OneColumn", "position"),
    "Bands": _type("series.bands.Bands", "shares quantiles"),
    "Forecasts": _type("series.bands.Forecasts", "series position prediction low high"),
    # How its table is read
    "Reading": _type(
        "tables.options.Reading",
        "header separator encoding sheet missing date_format kinds drop",
        unsaved="query",
    ),
    "Origin": _type("tables.sources.Origin", "separator code_page width version"),
    "Layout": _type("tables.table.Layout", "readers kinds reading origin targets"),
    "Schema": _type(
        "tables.schema.Schema", "kinds columns keep_case keys absence version longest_text"
    ),
    "Absence": _type("tables.absence.Absence", "shares lost"),
    "Target": _type("tables.target.Target", "name task classes positive reason"),
    "Column": _type("tables.rows.Column", "name kind levels source"),
    "Rows": _type("tables.rows.Rows", "columns values texts"),
    # Readers of cells
    "StringCells": _type("tables.cells.strings.Strings", "errors_are_missing"),
    "BooleanCells": _type("tables.cells.boolean.Boolean"),
    "NumberCells": _type("tables.cells.number.Number", "mark grouped percent currency"),
    "QuantityCells": _type("tables.cells.quantity.Quantity", "units scaled number"),
    "BoundCells": _type("tables.cells.bound.Bound", "amount"),
    "DurationCells": _type("tables.cells.duration.Duration", "unit m number"),
    "TimeCells": _type("tables.cells.clock.TimeOfDay"),
    "DateCells": _type("tables.cells.date.Date", "order local zone"),
    "SerialDateCells": _type("tables.cells.serial.SerialDate", "number"),
    "TupleCells": _type("tables.cells.tuples.Numbers", "separator length ragged"),
    "SetCells": _type("tables.cells.sets.Labels", "separator places"),
    "PartsCells": _type("tables.cells.parts.Parts", "separator readers"),
    # The runtime
    "Pipeline": _type(
        "runtime.pipeline.Pipeline", "layout schema blend head ranges heaviness exposure"
    ),
    "Blends": _type("runtime.several.Blends", "each"),
    "Heads": _type("runtime.several.Heads", "each"),
    "Ranges": _type("runtime.ranges.Ranges", "positions low high small large"),
    "NumberHead": _type("runtime.heads.NumberHead", "conformal"),
    "QuantileHead": _type("runtime.quantiles.QuantileHead", "conformal levels anchors corrections"),
    "ClassHead": _type("runtime.heads.ClassHead", "labels"),
    "CostHead": _type("runtime.heads.CostHead", "labels costs"),
    "BinaryHead": _type("runtime.heads.BinaryHead", "labels positive"),
    "Conformal": _type("runtime.conformal.Conformal", "spread centres shares quantiles possible"),
    "Spread": _type("runtime.conformal.Spread", "curves"),
    "SpreadCurve": _type("runtime.conformal.Curve", "column knots heights missing"),
    "SymmetricConformal": _type("runtime.conformal.SymmetricConformal", "centres spreads ratios"),
    "Clipped": _type("runtime.links.Clipped", "low high"),
    "Smoothed": _type("runtime.links.Smoothed", "link doubt"),
    "Blend": _type("runtime.blend.Blend", "bags weights calibration"),
    "Bag": _type("runtime.blend.Bag", "members link"),
    "Member": _type("runtime.blend.Member", "encoding basis predictor known estimator"),
    "ClassLink": _type("runtime.links.ClassLink", "form shares slope intercept"),
    "NumberLink": _type("runtime.links.NumberLink", "centre scale logged shift ceiling factor"),
    "Estimator": _type("runtime.predictors.Estimator", "fitted method"),
    "AdditiveTables": _type("runtime.additive.AdditiveTables", "intercept starts values log_link"),
    "Term": _type("runtime.additive.Term", "axes"),
    "NumberAxis": _type("runtime.additive.NumberAxis", "position part edges"),
    "LevelAxis": _type("runtime.additive.LevelAxis", "slots bins"),
    "Constant": _type("runtime.predictors.Constant", "value"),
    "Network": _type("runtime.predictors.Network", "parameters shapes embedded log_link smooth"),
    "PeriodicNetwork": _type(
        "runtime.predictors.PeriodicNetwork", "frequencies phases mixing network"
    ),
    "KernelExpansion": _type(
        "runtime.kernel.KernelExpansion",
        "origin projection sites centres cells coefficients intercept",
    ),
    "TreeEnsemble": _type("runtime.predictors.TreeEnsemble", "forest outputs log_link"),
    "Forest": _type(
        "kernels.forest.Forest", "splits column leaf threshold missing_left levels value"
    ),
    "Neighbours": _type("runtime.neighbours.Neighbours", "voters k"),
    "Voters": _type("runtime.neighbours.Voters", "X y weights labels by_distance"),
    "PolynomialBasis": _type("runtime.basis.PolynomialBasis", "degree"),
    "RadialBasis": _type("runtime.basis.RadialBasis", "centres width"),
    "Encoding": _type("runtime.encoding.Encoding", "blocks"),
    "NumericFeatures": _type("runtime.numbers.NumericFeatures", "numbers dates cyclic pairs"),
    "CentredNumbers": _type("runtime.numbers.CentredNumbers", "source median"),
    "ScaledNumbers": _type(
        "runtime.numbers.ScaledNumbers", "source scaling median factor low high flagged"
    ),
    "SplineBasis": _type("runtime.numbers.SplineBasis", "source median column middle slope"),
    "Slots": _type("runtime.categories.Slots", "positions sizes starts"),
    "OneHotColumns": _type("runtime.categories.OneHotColumns", "slots width column"),
    "LevelCodes": _type("runtime.categories.LevelCodes", "slots code"),
    "TargetMeans": _type("runtime.categories.TargetMeans", "single left right table"),
    "TfIdf": _type("runtime.text.TfIdf", "words characters vocabulary idf count_mean count_scale"),
    "NgramColumns": _type("runtime.text.NgramColumns", "texts weight"),
    "TextSummary": _type("runtime.text.TextSummary", "position counts words common means"),
    "PretrainedEncoder": _type(
        "runtime.pretrained.PretrainedEncoder", "name revision network checksum"
    ),
    "VectorColumns": _type("runtime.vectors.VectorColumns", "position encoder mean directions"),
    "CrossMeans": _type("runtime.crosses.CrossMeans", "axes strides starts keys table"),
    "FactorProducts": _type("runtime.crosses.FactorProducts", "slots vectors"),
    # The evidence that its report draws
    "Evidence": _type(
        "diagnosis.evidence.Evidence",
        "verdict fit importance curve effects words performance background left_out segments",
    ),
    "Fit": _type(
        "diagnosis.verdict.Fit",
        "training_rows held_rows training_score held_score training_skill held_skill pattern climb "
        "beats_constant",
    ),
    "CurvePoint": _type(
        "diagnosis.learning.CurvePoint", "rows training_score held_score held_skill"
    ),
    "Effect": _type("diagnosis.effects.Effect", "column kind values means classes correlations"),
    "Words": _type("diagnosis.effects.Words", "column words moves classes"),
    "Tally": _type("diagnosis.performance.Tally", "truth probabilities weights"),
    "Mistakes": _type(
        "diagnosis.performance.Mistakes", "positions actual predicted size identifier names"
    ),
    "Condition": _type("diagnosis.segments.Condition", "column kind level low high"),
    "Segment": _type("diagnosis.segments.Segment", "condition rows share error elsewhere"),
    "ClassPerformance": _type(
        "diagnosis.performance.ClassPerformance",
        "actual predicted counts rankings confidence mistakes",
    ),
    "NumberPerformance": _type(
        "diagnosis.performance.NumberPerformance",
        "actual predicted levels coverage mistakes errors",
    ),
    # A journal's trials
    "Plan": _type(
        "tuning.outcome.Plan", "number family settings effort rows cost patience bar pinned"
    ),
    "Result": _type(
        "tuning.outcome.Result",
        "settings varied values scores best loss predictions candidates bag answer_cost",
    ),
    "Outcome": _type("tuning.outcome.Outcome", "plan seconds result error cut_short finished"),
    # Learners
    "Learner": _estimator(
        "learners.learner.Learner",
        "features hypothesis loss penalty optimizer gradient class_weight random_state",
        "solution_ shapes_ target_shape_ features_",
        "classes_",
    ),
    "Solution": _type(
        "objective.protocols.Solution",
        "parameters objective steps converged optimizer history validation_history",
    ),
    "KNNClassifier": _estimator("learners.neighbours.KNNClassifier", *_KNN),
    "KNNRegressor": _estimator("learners.neighbours.KNNRegressor", *_KNN),
    "BoostedTrees": _estimator(
        "learners.trees.BoostedTrees",
        "features loss rounds bins categories settings random_state monotonic",
        "forest_ outputs_",
        "features_ classes_",
    ),
    "Adapter": _estimator(
        "learners.adapter.Adapter", "features estimator", "fitted_ features_", "classes_"
    ),
    "AdditiveModel": _estimator(
        "learners.additive.AdditiveModel",
        "features loss rounds rate tries smoothing threshold monotonic random_state",
        "tables_ features_",
        "classes_",
    ),
    "KernelMachine": _estimator(
        "learners.kernel.KernelMachine",
        "features rounds size steps mixing random_state",
        "expansion_ features_",
    ),
    "ConstantLearner": _estimator("learners.constant.Constant", "guess"),
    "KMeans": _estimator(
        "learners.kmeans.KMeans",
        "n_clusters init n_init max_iter tol random_state",
        "cluster_centers_ labels_ inertia_ n_iter_",
    ),
    "PCA": _estimator(
        "learners.pca.PCA",
        "n_components random_state",
        "n_components_ mean_ components_ singular_values_ explained_variance_ "
        "explained_variance_ratio_",
    ),
    "Autoencoder": _estimator(
        "learners.autoencoder.Autoencoder",
        "n_components hidden activation optimizer random_state",
        "mean_ scale_ learner_",
    ),
    "Policy": _type(
        "learners.policy.Policy", "hypothesis parameters observations actions history steps solved"
    ),
    "DiscreteObservations": _type("learners.policy.DiscreteObservations", "size start"),
    "BoxObservations": _type("learners.policy.BoxObservations", "shape mean scale"),
    "DiscreteActions": _type("learners.policy.DiscreteActions", "size start"),
    "BoxActions": _type("learners.policy.BoxActions", "low high"),
    # Features
    "Function": _estimator("features.function.Function", "function"),
    "Polynomial": _estimator("features.polynomial.Polynomial", "degree", "terms_"),
    "RBF": _estimator(
        "features.rbf.RBF", "centres width scale refine random_state", "centres_ width_"
    ),
    "Standardize": _estimator("features.standardize.Standardize", "", "mean_ scale_"),
    "Text": _estimator(
        "features.text.Text",
        "words characters counts min_count max_features",
        "vocabulary_ idf_ count_mean_ count_scale_",
    ),
    "Encoder": _estimator("encoding.encoder.Encoder", "steps", "encoding_"),
    "Raw": _type("encoding.numbers.Raw", "pairs"),
    "Scaled": _type("encoding.numbers.Scaled", "scaling pairs"),
    "LinearSpline": _type("encoding.numbers.LinearSpline", "knots"),
    "OneHot": _type("encoding.categories.OneHot", "most below"),
    "Codes": _type("encoding.categories.Codes", "most least"),
    "TargetEncoder": _type("encoding.categories.TargetEncoder", "least crosses smoothing"),
    "Terms": _type("encoding.terms.Terms", "pairs constrained"),
    "Ngrams": _type("encoding.texts.Ngrams", "characters weight"),
    "DenseText": _type("encoding.texts.DenseText"),
    "TextVectors": _type("encoding.texts.TextVectors", "encoder count"),
    "Crosses": _type("encoding.crosses.Crosses", "count smoothing"),
    "Factors": _type("encoding.factors.Factors", "rank"),
    "Screen": _type("encoding.screening.Screen", "fewest most steps"),
    # Hypotheses, losses and penalties
    "Linear": _type("hypotheses.Linear", "bias"),
    "MLP": _type(
        "hypotheses.MLP",
        "hidden activation dropout dtype embedded embedding_size patience validation_share",
    ),
    "PeriodicMLP": _type("learners.periodic.PeriodicMLP", "network columns spread"),
    "Hourglass": _type("learners.autoencoder.Hourglass", "encoder codes decoder"),
    "Squared": _type("losses.Squared"),
    "Absolute": _type("losses.Absolute"),
    "Huber": _type("losses.Huber", "delta"),
    "Quantile": _type("losses.Quantile", "level"),
    "Poisson": _type("losses.Poisson"),
    "Gamma": _type("losses.Gamma"),
    "Tweedie": _type("losses.Tweedie", "power"),
    "OwnLoss": _type(
        "learners.own_loss.OwnLoss",
        "name classifies log_link centre scale unit",
        unsaved="function",
    ),
    "CrossEntropy": _type("losses.CrossEntropy"),
    "Hinge": _type("losses.Hinge"),
    "ZeroOne": _type("losses.ZeroOne"),
    "L1": _type("penalties.L1", "strength"),
    "L2": _type("penalties.L2", "strength"),
    "ElasticNet": _type("penalties.ElasticNet", "l1 l2"),
    # Optimisers
    "GradientDescent": _type("optimizers.descent.GradientDescent", "learning_rate steps tolerance"),
    "LBFGS": _type("optimizers.lbfgs.LBFGS", "steps memory tolerance"),
    "Analytic": _type("optimizers.newton.Analytic"),
    "Newton": _type("optimizers.newton.Newton", "tolerance steps"),
    "RandomSearch": _type("optimizers.population.RandomSearch", "population generations scale"),
    "Genetic": _type(
        "optimizers.population.Genetic",
        "population generations scale tournament crossover mutation elite",
    ),
    "SGD": _type("optimizers.stochastic.SGD", "learning_rate batch_size epochs momentum"),
    "Adam": _type(
        "optimizers.stochastic.Adam",
        "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay",
    ),
    "Soap": _type(
        "optimizers.soap.Soap", "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay"
    ),
    "StepDecay": _type("optimizers.schedules.StepDecay", "rate factor every"),
    "ExponentialDecay": _type("optimizers.schedules.ExponentialDecay", "rate decay"),
    "InverseTimeDecay": _type("optimizers.schedules.InverseTimeDecay", "rate decay"),
    "CosineDecay": _type("optimizers.schedules.CosineDecay", "rate warmup"),
}
TYPES["SeveralModel"] = replace(
    TYPES["Model"],
    home="auto.several_model.SeveralModel",
    fields=(*TYPES["Model"].fields, "targets"),
    attributes=TYPES["Model"].attributes | {"targets": "targets"},
)
NAMES = {f"fivefold.{kind.home}": name for name, kind in TYPES.items()}

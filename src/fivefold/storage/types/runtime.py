"""The stored types of what predicts."""

from fivefold.storage.types.declaring import stored

TYPES = {
    "Pipeline": stored(
        "runtime.pipeline.Pipeline", "layout schema blend head ranges heaviness exposure"
    ),
    "ScreenedTarget": stored(
        "checks.far_values.ScreenedTarget", "name task classes positive reason far usual"
    ),
    "Ranges": stored("runtime.ranges.Ranges", "positions low high small large"),
    "NumberHead": stored("runtime.heads.NumberHead", "conformal"),
    "QuantileHead": stored(
        "runtime.quantiles.QuantileHead", "conformal levels anchors corrections"
    ),
    "ClassHead": stored("runtime.heads.ClassHead", "labels"),
    "CostHead": stored("runtime.heads.CostHead", "labels costs"),
    "BinaryHead": stored("runtime.heads.BinaryHead", "labels positive"),
    "Conformal": stored("runtime.conformal.Conformal", "spread centres shares quantiles possible"),
    "Spread": stored("runtime.conformal.Spread", "curves"),
    "SpreadCurve": stored("runtime.conformal.Curve", "column knots heights missing"),
    "SymmetricConformal": stored("runtime.conformal.SymmetricConformal", "centres spreads ratios"),
    "Clipped": stored("runtime.links.Clipped", "low high"),
    "Smoothed": stored("runtime.links.Smoothed", "link doubt"),
    "Blend": stored("runtime.blend.Blend", "bags weights calibration"),
    "Bag": stored("runtime.blend.Bag", "members link"),
    "Member": stored("runtime.blend.Member", "encoding basis predictor known estimator"),
    "ClassLink": stored("runtime.links.ClassLink", "form shares slope intercept"),
    "NumberLink": stored("runtime.links.NumberLink", "centre scale logged shift ceiling factor"),
    "Estimator": stored("runtime.predictors.Estimator", "fitted method"),
    "AdditiveTables": stored("runtime.additive.AdditiveTables", "intercept starts values log_link"),
    "Term": stored("runtime.additive.Term", "axes"),
    "NumberAxis": stored("runtime.additive.NumberAxis", "position part edges"),
    "LevelAxis": stored("runtime.additive.LevelAxis", "slots bins"),
    "Constant": stored("runtime.predictors.Constant", "value"),
    "Network": stored("runtime.predictors.Network", "parameters shapes embedded log_link smooth"),
    "PeriodicNetwork": stored(
        "runtime.predictors.PeriodicNetwork", "frequencies phases mixing network"
    ),
    "KernelExpansion": stored(
        "runtime.kernel.KernelExpansion",
        "origin projection sites centres cells coefficients intercept",
    ),
    "TreeEnsemble": stored("runtime.predictors.TreeEnsemble", "forest outputs log_link"),
    "Forest": stored(
        "kernels.forest.Forest", "splits column leaf threshold missing_left levels value"
    ),
    "Neighbours": stored("runtime.neighbours.Neighbours", "voters k"),
    "Voters": stored("runtime.neighbours.Voters", "X y weights labels by_distance"),
    "PolynomialBasis": stored("runtime.basis.PolynomialBasis", "degree"),
    "RadialBasis": stored("runtime.basis.RadialBasis", "centres width"),
    "Encoding": stored("runtime.encoding.Encoding", "blocks"),
    "NumericFeatures": stored("runtime.numbers.NumericFeatures", "numbers dates cyclic pairs"),
    "CentredNumbers": stored("runtime.numbers.CentredNumbers", "source median"),
    "ScaledNumbers": stored(
        "runtime.numbers.ScaledNumbers", "source scaling median factor low high flagged"
    ),
    "SplineBasis": stored("runtime.numbers.SplineBasis", "source median column middle slope"),
    "Slots": stored("runtime.categories.Slots", "positions sizes starts"),
    "OneHotColumns": stored("runtime.categories.OneHotColumns", "slots width column"),
    "LevelCodes": stored("runtime.categories.LevelCodes", "slots code"),
    "TargetMeans": stored("runtime.categories.TargetMeans", "single left right table"),
    "TfIdf": stored("runtime.text.TfIdf", "words characters vocabulary idf count_mean count_scale"),
    "NgramColumns": stored("runtime.text.NgramColumns", "texts weight"),
    "TextSummary": stored("runtime.text.TextSummary", "position counts words common means"),
    "PretrainedEncoder": stored(
        "runtime.pretrained.PretrainedEncoder", "name revision network checksum files"
    ),
    "VectorColumns": stored("runtime.vectors.VectorColumns", "position encoder mean directions"),
    "CrossMeans": stored("runtime.crosses.CrossMeans", "axes strides starts keys table"),
    "FactorProducts": stored("runtime.crosses.FactorProducts", "slots vectors"),
}

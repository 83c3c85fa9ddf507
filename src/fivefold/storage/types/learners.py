"""The stored types of learners and their parts."""

from fivefold.storage.types.declaring import declare_estimator, declare_type

_KNN_FIELDS = "k weights features", "X_ y_ weights_", "features_ classes_"
TYPES = {
    # Learners
    "Learner": declare_estimator(
        "learners.learner.Learner",
        "features hypothesis loss penalty optimizer gradient class_weight random_state",
        "solution_ shapes_ target_shape_ features_",
        "classes_",
    ),
    "Solution": declare_type(
        "objective.protocols.Solution",
        "parameters objective steps converged optimizer history validation_history",
    ),
    "KNNClassifier": declare_estimator("learners.neighbours.KNNClassifier", *_KNN_FIELDS),
    "KNNRegressor": declare_estimator("learners.neighbours.KNNRegressor", *_KNN_FIELDS),
    "BoostedTrees": declare_estimator(
        "learners.trees.BoostedTrees",
        "features loss rounds bins categories settings random_state monotonic",
        "forest_ outputs_",
        "features_ classes_",
    ),
    "Forest": declare_type(
        "kernels.forest.Forest", "splits column leaf threshold missing_left levels value"
    ),
    "Adapter": declare_estimator(
        "learners.sklearn_adapter.SklearnAdapter",
        "features estimator",
        "fitted_ features_",
        "classes_",
    ),
    "AdditiveModel": declare_estimator(
        "learners.additive.AdditiveModel",
        "features loss rounds rate tries smoothing threshold monotonic random_state",
        "tables_ features_",
        "classes_",
    ),
    "KernelMachine": declare_estimator(
        "learners.kernel_ridge.KernelMachine",
        "features rounds size steps mixing random_state",
        "expansion_ features_",
    ),
    "ConstantLearner": declare_estimator("learners.constant.ConstantLearner", "guess"),
    "KMeans": declare_estimator(
        "learners.kmeans.KMeans",
        "n_clusters init n_init max_iter tol random_state",
        "cluster_centers_ labels_ inertia_ n_iter_",
    ),
    "PCA": declare_estimator(
        "learners.pca.PCA",
        "n_components random_state",
        "n_components_ mean_ components_ singular_values_ explained_variance_ "
        "explained_variance_ratio_",
    ),
    "Autoencoder": declare_estimator(
        "learners.autoencoder.Autoencoder",
        "n_components hidden activation optimizer random_state",
        "mean_ scale_ learner_",
    ),
    "Policy": declare_type(
        "learners.policy.Policy", "hypothesis parameters observations actions history steps solved"
    ),
    "DiscreteObservations": declare_type("learners.policy.DiscreteObservations", "size start"),
    "BoxObservations": declare_type("learners.policy.BoxObservations", "shape mean scale"),
    "DiscreteActions": declare_type("learners.policy.DiscreteActions", "size start"),
    "BoxActions": declare_type("learners.policy.BoxActions", "low high"),
    # Features
    "Function": declare_estimator("features.function.Function", "function"),
    "Polynomial": declare_estimator("features.polynomial.Polynomial", "degree", "terms_"),
    "RBF": declare_estimator(
        "features.rbf.RBF", "centres width scale refine random_state", "centres_ width_"
    ),
    "Standardize": declare_estimator("features.standardize.Standardize", "", "mean_ scale_"),
    "Text": declare_estimator(
        "features.text.Text",
        "words characters counts min_count max_features",
        "vocabulary_ idf_ count_mean_ count_scale_",
    ),
    "Encoder": declare_estimator("encoding.encoder.Encoder", "steps", "encoding_"),
    "Raw": declare_type("encoding.numbers.Unscaled", "pairs"),
    "Scaled": declare_type("encoding.numbers.Scaled", "scaling"),
    "LinearSpline": declare_type("encoding.numbers.LinearSpline", "knots"),
    "OneHot": declare_type("encoding.categories.OneHot", "most below"),
    "Codes": declare_type("encoding.categories.Codes", "most least"),
    "TargetEncoder": declare_type("encoding.categories.TargetEncoder", "least smoothing"),
    "Terms": declare_type("encoding.additive_terms.AdditiveTerms", "pairs constrained"),
    "Ngrams": declare_type("encoding.texts.Ngrams", "characters weight"),
    "DenseText": declare_type("encoding.texts.DenseText"),
    "TextVectors": declare_type("encoding.texts.TextVectors", "encoder count"),
    "Crosses": declare_type("encoding.crosses.Crosses", "count smoothing"),
    "WithoutTrend": declare_type("encoding.trends.HideTrendingColumns", "positions steps"),
    "Factors": declare_type("encoding.factors.LatentFactors", "rank"),
    "Screen": declare_type("encoding.screening.ColumnScreen", "fewest most steps among"),
    # Hypotheses, losses and penalties
    "Linear": declare_type("hypotheses.Linear", "bias"),
    "MLP": declare_type(
        "hypotheses.MLP",
        "hidden activation dropout dtype embedded embedding_size patience validation_share",
    ),
    "PeriodicMLP": declare_type("learners.periodic_mlp.PeriodicMLP", "network columns spread"),
    "Hourglass": declare_type("learners.autoencoder.Hourglass", "encoder codes decoder"),
    "Squared": declare_type("losses.Squared"),
    "Absolute": declare_type("losses.Absolute"),
    "Huber": declare_type("losses.Huber", "delta"),
    "Quantile": declare_type("losses.Quantile", "level"),
    "Poisson": declare_type("losses.Poisson"),
    "Gamma": declare_type("losses.Gamma"),
    "Hazard": declare_type("losses.Hazard"),
    "Tweedie": declare_type("losses.Tweedie", "power"),
    "OwnLoss": declare_type(
        "learners.custom_loss.CustomLoss",
        "name classifies log_link centre scale unit",
        unsaved="function",
    ),
    "CrossEntropy": declare_type("losses.CrossEntropy"),
    "Hinge": declare_type("losses.Hinge"),
    "ZeroOne": declare_type("losses.ZeroOne"),
    "L1": declare_type("penalties.L1", "strength"),
    "L2": declare_type("penalties.L2", "strength"),
    "ElasticNet": declare_type("penalties.ElasticNet", "l1 l2"),
    # Optimisers
    "GradientDescent": declare_type(
        "optimizers.descent.GradientDescent", "learning_rate steps tolerance"
    ),
    "LBFGS": declare_type("optimizers.lbfgs.LBFGS", "steps memory tolerance"),
    "Analytic": declare_type("optimizers.newton.Analytic"),
    "Newton": declare_type("optimizers.newton.Newton", "tolerance steps"),
    "RandomSearch": declare_type(
        "optimizers.population.RandomSearch", "population generations scale"
    ),
    "Genetic": declare_type(
        "optimizers.population.Genetic",
        "population generations scale tournament crossover mutation elite",
    ),
    "SGD": declare_type("optimizers.stochastic.SGD", "learning_rate batch_size epochs momentum"),
    "Adam": declare_type(
        "optimizers.stochastic.Adam",
        "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay",
    ),
    "Soap": declare_type(
        "optimizers.soap.Soap", "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay"
    ),
    "StepDecay": declare_type("optimizers.schedules.StepDecay", "rate factor every"),
    "ExponentialDecay": declare_type("optimizers.schedules.ExponentialDecay", "rate decay"),
    "InverseTimeDecay": declare_type("optimizers.schedules.InverseTimeDecay", "rate decay"),
    "CosineDecay": declare_type("optimizers.schedules.CosineDecay", "rate warmup"),
}

"""The stored types of learners and their parts."""

from fivefold.storage.types.declaring import declared, estimator

_KNN = "k weights features", "X_ y_ weights_", "features_ classes_"
TYPES = {
    # Learners
    "Learner": estimator(
        "learners.learner.Learner",
        "features hypothesis loss penalty optimizer gradient class_weight random_state",
        "solution_ shapes_ target_shape_ features_",
        "classes_",
    ),
    "Solution": declared(
        "objective.protocols.Solution",
        "parameters objective steps converged optimizer history validation_history",
    ),
    "KNNClassifier": estimator("learners.neighbours.KNNClassifier", *_KNN),
    "KNNRegressor": estimator("learners.neighbours.KNNRegressor", *_KNN),
    "BoostedTrees": estimator(
        "learners.trees.BoostedTrees",
        "features loss rounds bins categories settings random_state monotonic",
        "forest_ outputs_",
        "features_ classes_",
    ),
    "Forest": declared(
        "kernels.forest.Forest", "splits column leaf threshold missing_left levels value"
    ),
    "Adapter": estimator(
        "learners.adapter.Adapter", "features estimator", "fitted_ features_", "classes_"
    ),
    "AdditiveModel": estimator(
        "learners.additive.AdditiveModel",
        "features loss rounds rate tries smoothing threshold monotonic random_state",
        "tables_ features_",
        "classes_",
    ),
    "KernelMachine": estimator(
        "learners.kernel.KernelMachine",
        "features rounds size steps mixing random_state",
        "expansion_ features_",
    ),
    "ConstantLearner": estimator("learners.constant.Constant", "guess"),
    "KMeans": estimator(
        "learners.kmeans.KMeans",
        "n_clusters init n_init max_iter tol random_state",
        "cluster_centers_ labels_ inertia_ n_iter_",
    ),
    "PCA": estimator(
        "learners.pca.PCA",
        "n_components random_state",
        "n_components_ mean_ components_ singular_values_ explained_variance_ "
        "explained_variance_ratio_",
    ),
    "Autoencoder": estimator(
        "learners.autoencoder.Autoencoder",
        "n_components hidden activation optimizer random_state",
        "mean_ scale_ learner_",
    ),
    "Policy": declared(
        "learners.policy.Policy", "hypothesis parameters observations actions history steps solved"
    ),
    "DiscreteObservations": declared("learners.policy.DiscreteObservations", "size start"),
    "BoxObservations": declared("learners.policy.BoxObservations", "shape mean scale"),
    "DiscreteActions": declared("learners.policy.DiscreteActions", "size start"),
    "BoxActions": declared("learners.policy.BoxActions", "low high"),
    # Features
    "Function": estimator("features.function.Function", "function"),
    "Polynomial": estimator("features.polynomial.Polynomial", "degree", "terms_"),
    "RBF": estimator(
        "features.rbf.RBF", "centres width scale refine random_state", "centres_ width_"
    ),
    "Standardize": estimator("features.standardize.Standardize", "", "mean_ scale_"),
    "Text": estimator(
        "features.text.Text",
        "words characters counts min_count max_features",
        "vocabulary_ idf_ count_mean_ count_scale_",
    ),
    "Encoder": estimator("encoding.encoder.Encoder", "steps", "encoding_"),
    "Raw": declared("encoding.numbers.Raw", "pairs"),
    "Scaled": declared("encoding.numbers.Scaled", "scaling"),
    "LinearSpline": declared("encoding.numbers.LinearSpline", "knots"),
    "OneHot": declared("encoding.categories.OneHot", "most below"),
    "Codes": declared("encoding.categories.Codes", "most least"),
    "TargetEncoder": declared("encoding.categories.TargetEncoder", "least smoothing"),
    "Terms": declared("encoding.terms.Terms", "pairs constrained"),
    "Ngrams": declared("encoding.texts.Ngrams", "characters weight"),
    "DenseText": declared("encoding.texts.DenseText"),
    "TextVectors": declared("encoding.texts.TextVectors", "encoder count"),
    "Crosses": declared("encoding.crosses.Crosses", "count smoothing"),
    "WithoutTrend": declared("encoding.trends.WithoutTrend", "positions steps"),
    "Factors": declared("encoding.factors.Factors", "rank"),
    "Screen": declared("encoding.screening.Screen", "fewest most steps among"),
    # Hypotheses, losses and penalties
    "Linear": declared("hypotheses.Linear", "bias"),
    "MLP": declared(
        "hypotheses.MLP",
        "hidden activation dropout dtype embedded embedding_size patience validation_share",
    ),
    "PeriodicMLP": declared("learners.periodic.PeriodicMLP", "network columns spread"),
    "Hourglass": declared("learners.autoencoder.Hourglass", "encoder codes decoder"),
    "Squared": declared("losses.Squared"),
    "Absolute": declared("losses.Absolute"),
    "Huber": declared("losses.Huber", "delta"),
    "Quantile": declared("losses.Quantile", "level"),
    "Poisson": declared("losses.Poisson"),
    "Gamma": declared("losses.Gamma"),
    "Hazard": declared("losses.Hazard"),
    "Tweedie": declared("losses.Tweedie", "power"),
    "OwnLoss": declared(
        "learners.own_loss.OwnLoss",
        "name classifies log_link centre scale unit",
        unsaved="function",
    ),
    "CrossEntropy": declared("losses.CrossEntropy"),
    "Hinge": declared("losses.Hinge"),
    "ZeroOne": declared("losses.ZeroOne"),
    "L1": declared("penalties.L1", "strength"),
    "L2": declared("penalties.L2", "strength"),
    "ElasticNet": declared("penalties.ElasticNet", "l1 l2"),
    # Optimisers
    "GradientDescent": declared(
        "optimizers.descent.GradientDescent", "learning_rate steps tolerance"
    ),
    "LBFGS": declared("optimizers.lbfgs.LBFGS", "steps memory tolerance"),
    "Analytic": declared("optimizers.newton.Analytic"),
    "Newton": declared("optimizers.newton.Newton", "tolerance steps"),
    "RandomSearch": declared("optimizers.population.RandomSearch", "population generations scale"),
    "Genetic": declared(
        "optimizers.population.Genetic",
        "population generations scale tournament crossover mutation elite",
    ),
    "SGD": declared("optimizers.stochastic.SGD", "learning_rate batch_size epochs momentum"),
    "Adam": declared(
        "optimizers.stochastic.Adam",
        "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay",
    ),
    "Soap": declared(
        "optimizers.soap.Soap", "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay"
    ),
    "StepDecay": declared("optimizers.schedules.StepDecay", "rate factor every"),
    "ExponentialDecay": declared("optimizers.schedules.ExponentialDecay", "rate decay"),
    "InverseTimeDecay": declared("optimizers.schedules.InverseTimeDecay", "rate decay"),
    "CosineDecay": declared("optimizers.schedules.CosineDecay", "rate warmup"),
}

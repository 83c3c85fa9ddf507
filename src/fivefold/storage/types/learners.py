"""The stored types of learners and their parts."""

from fivefold.storage.types.declaring import estimator, stored

_KNN = "k weights features", "X_ y_ weights_", "features_ classes_"
TYPES = {
    # Learners
    "Learner": estimator(
        "learners.learner.Learner",
        "features hypothesis loss penalty optimizer gradient class_weight random_state",
        "solution_ shapes_ target_shape_ features_",
        "classes_",
    ),
    "Solution": stored(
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
    "Policy": stored(
        "learners.policy.Policy", "hypothesis parameters observations actions history steps solved"
    ),
    "DiscreteObservations": stored("learners.policy.DiscreteObservations", "size start"),
    "BoxObservations": stored("learners.policy.BoxObservations", "shape mean scale"),
    "DiscreteActions": stored("learners.policy.DiscreteActions", "size start"),
    "BoxActions": stored("learners.policy.BoxActions", "low high"),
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
    "Raw": stored("encoding.numbers.Raw", "pairs"),
    "Scaled": stored("encoding.numbers.Scaled", "scaling pairs"),
    "LinearSpline": stored("encoding.numbers.LinearSpline", "knots"),
    "OneHot": stored("encoding.categories.OneHot", "most below"),
    "Codes": stored("encoding.categories.Codes", "most least"),
    "TargetEncoder": stored("encoding.categories.TargetEncoder", "least crosses smoothing"),
    "Terms": stored("encoding.terms.Terms", "pairs constrained"),
    "Ngrams": stored("encoding.texts.Ngrams", "characters weight"),
    "DenseText": stored("encoding.texts.DenseText"),
    "TextVectors": stored("encoding.texts.TextVectors", "encoder count"),
    "Crosses": stored("encoding.crosses.Crosses", "count smoothing"),
    "Factors": stored("encoding.factors.Factors", "rank"),
    "Screen": stored("encoding.screening.Screen", "fewest most steps"),
    # Hypotheses, losses and penalties
    "Linear": stored("hypotheses.Linear", "bias"),
    "MLP": stored(
        "hypotheses.MLP",
        "hidden activation dropout dtype embedded embedding_size patience validation_share",
    ),
    "PeriodicMLP": stored("learners.periodic.PeriodicMLP", "network columns spread"),
    "Hourglass": stored("learners.autoencoder.Hourglass", "encoder codes decoder"),
    "Squared": stored("losses.Squared"),
    "Absolute": stored("losses.Absolute"),
    "Huber": stored("losses.Huber", "delta"),
    "Quantile": stored("losses.Quantile", "level"),
    "Poisson": stored("losses.Poisson"),
    "Gamma": stored("losses.Gamma"),
    "Tweedie": stored("losses.Tweedie", "power"),
    "OwnLoss": stored(
        "learners.own_loss.OwnLoss",
        "name classifies log_link centre scale unit",
        unsaved="function",
    ),
    "CrossEntropy": stored("losses.CrossEntropy"),
    "Hinge": stored("losses.Hinge"),
    "ZeroOne": stored("losses.ZeroOne"),
    "L1": stored("penalties.L1", "strength"),
    "L2": stored("penalties.L2", "strength"),
    "ElasticNet": stored("penalties.ElasticNet", "l1 l2"),
    # Optimisers
    "GradientDescent": stored(
        "optimizers.descent.GradientDescent", "learning_rate steps tolerance"
    ),
    "LBFGS": stored("optimizers.lbfgs.LBFGS", "steps memory tolerance"),
    "Analytic": stored("optimizers.newton.Analytic"),
    "Newton": stored("optimizers.newton.Newton", "tolerance steps"),
    "RandomSearch": stored("optimizers.population.RandomSearch", "population generations scale"),
    "Genetic": stored(
        "optimizers.population.Genetic",
        "population generations scale tournament crossover mutation elite",
    ),
    "SGD": stored("optimizers.stochastic.SGD", "learning_rate batch_size epochs momentum"),
    "Adam": stored(
        "optimizers.stochastic.Adam",
        "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay",
    ),
    "Soap": stored(
        "optimizers.soap.Soap", "learning_rate batch_size epochs beta1 beta2 epsilon weight_decay"
    ),
    "StepDecay": stored("optimizers.schedules.StepDecay", "rate factor every"),
    "ExponentialDecay": stored("optimizers.schedules.ExponentialDecay", "rate decay"),
    "InverseTimeDecay": stored("optimizers.schedules.InverseTimeDecay", "rate decay"),
    "CosineDecay": stored("optimizers.schedules.CosineDecay", "rate warmup"),
}

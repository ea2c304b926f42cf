"""A simulated news site, whose true click rates are known.

As in Yahoo's logs, visitors and articles are each a mixture of topics, followed by a constant 1. A visitor's
probability of clicking an article is the dot product of their features with the article's hidden weights.
"""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.settings import World

# Click rates lie within RATE_SPREAD of MEAN_RATE, and so are always positive.
MEAN_RATE = 0.1
RATE_SPREAD = 0.09

# The Dirichlet distribution's parameter. Under 1, a mixture is mostly one or two topics.
TOPIC_CONCENTRATION = 0.3

# Features and weights are rounded to this many decimals, so that the files hold them exactly.
DECIMALS = 6

# Ids and times look like those of Yahoo's R6A log.
FIRST_ID = 100_001
FIRST_TIME = 1_241_160_900
EVENTS_PER_SECOND = 10


@dataclass(frozen=True)
class SiteVisits:
    """Some consecutive events on a site. Each array has an entry or a row for each event.

    Attributes:
        times: The timestamps.
        contexts: The visitors' features.
        pools: The articles on offer, numbered from 0.
        shown: The place in the pool of the article that was shown.
        clicks: 1 where it was clicked, and else 0.
        propensities: The probability with which it was shown.
        rates: The visitor's true click rate for each article in the pool.
    """

    times: Array
    contexts: Array
    pools: Array
    shown: Array
    clicks: Array
    propensities: Array
    rates: Array


@dataclass(frozen=True)
class Site:
    """A site's articles. Each array has an entry or a row for each article.

    Attributes:
        world: The settings that it was drawn from.
        article_features: What a policy may be told about the article.
        weights: The article's hidden weights, which follow only partly from its features.
        strengths: How much the logging policy favours the article. All are 1 on a uniform site.
    """

    world: World
    article_features: Array
    weights: Array
    strengths: Array

    @classmethod
    def of(cls, world: World) -> "Site":
        """Draw a site from the world's seed."""
        rng = np.random.default_rng(world.seed)
        n_topics = world.user_features - 1
        article_features = _draw_features(rng, world.articles, n_topics)

        # The visitors of each topic either like or dislike the articles of each topic. The rest is chance.
        affinities = rng.choice([-1, 1], (n_topics, n_topics))
        explained = article_features[:, :-1] @ affinities
        individual = rng.uniform(-1, 1, (world.articles, n_topics))
        tastes = RATE_SPREAD * (world.shared * explained + (1 - world.shared) * individual)
        weights = np.c_[tastes, np.full(world.articles, MEAN_RATE)].round(DECIMALS)

        # A skewed logging policy is like an editor, with a noisy opinion of each article's general appeal.
        # Opinions are clipped, so that the strengths lie between e^-skew and e^skew.
        appeal = tastes.mean(axis=1)
        opinion = appeal / (appeal.std() or 1) + rng.normal(size=world.articles)
        strengths = np.exp(world.skew * opinion.clip(-2, 2) / 2)
        return cls(world, article_features, weights, strengths)

    def visits(self, events: range) -> SiteVisits:
        """Draw the events with these numbers. The draws depend only on the seed and on the range."""
        world = self.world
        rng = np.random.default_rng([world.seed, events.start, 1])
        numbers = np.arange(events.start, events.stop)
        contexts = _draw_features(rng, len(events), world.user_features - 1)

        # The pool is a window that slides over the articles, so the oldest one makes way for each new one.
        oldest = numbers * world.pool // world.lifetime
        pools = oldest[:, None] + np.arange(world.pool)
        rates = np.einsum("epf,ef->ep", self.weights[pools], contexts)

        probabilities = self.strengths[pools] / self.strengths[pools].sum(axis=1, keepdims=True)
        # The shown article is the first whose cumulative probability reaches a uniform draw.
        is_below_draw = probabilities.cumsum(axis=1) < rng.random((len(events), 1))
        shown = is_below_draw.sum(axis=1).clip(max=world.pool - 1)
        rows = np.arange(len(events))
        return SiteVisits(
            times=FIRST_TIME + numbers // EVENTS_PER_SECOND,
            contexts=contexts,
            pools=pools,
            shown=shown,
            clicks=(rng.random(len(events)) < rates[rows, shown]).astype(int),
            propensities=probabilities[rows, shown],
            rates=rates,
        )

    def articles_file(self) -> str:
        """Return the articles' ids and features, as a file for --articles."""
        rows = enumerate(self.article_features.tolist(), FIRST_ID)
        return "".join(f"{article} {' '.join(map(str, features))}\n" for article, features in rows)

    def best_policy_file(self) -> str:
        """Return the policy that knows the hidden weights, as a Python file for --policy."""
        rows = enumerate(self.weights.tolist(), FIRST_ID)
        return _BEST_POLICY.format(
            weights="".join(f"    {article}: {weights},\n" for article, weights in rows)
        )


_BEST_POLICY = '''\
"""The best policy of a simulated log."""

WEIGHTS = {{
{weights}}}


def set_articles(articles):
    pass


def recommend(time, user_features, choices):
    return max(choices, key=lambda id: sum(w * x for w, x in zip(WEIGHTS[id], user_features)))


def update(reward):
    pass
'''


def _draw_features(rng: np.random.Generator, count: int, n_topics: int) -> Array:
    """Return `count` rows, each with a share for every topic and then a constant 1."""
    shares = rng.dirichlet(np.full(n_topics, TOPIC_CONCENTRATION), count).round(DECIMALS)
    return np.c_[shares, np.ones(count)]

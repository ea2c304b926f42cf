"""Contextual bandits: policies that choose an article for each visitor, and their evaluation on logged clicks.

Start with run.py, which has the algorithm. The code uses the words of the field:

- An *arm* is something that a policy can choose. Messages and the manual call it an article.
- A *context* is the features of one visitor, and a *pool* is the arms that were on offer to that visitor.
- An *event* is one record of a log: a context, a pool, the arm that was *shown*, and its *reward*, such as a click.
- The *logging policy* is whatever chose the shown arms, and an event's *propensity* is the probability with which
  it chose that event's arm.
- A *match* is an event at which the policy under test picks the shown arm. Only there is its reward known.
- A *learner* is a policy that starts knowing nothing and learns from its matches. A *fixed* policy does not learn.

"The course" is ETH Zurich's Data Mining course, whose assignment has a layout for logs and an interface for policies.
"""

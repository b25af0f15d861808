import pytest

from nodetender.aws.webhook import inert


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<!channel> <@U1> & <x|y>", "&lt;!channel&gt; &lt;[@]U1&gt; &amp; &lt;x|y&gt;"),
        ("@here ~town #general", "[@]here [~]town [#]general"),
        ("shop/example.com", "shop/example[.]com"),
        ("https://10.0.0.1/a", "https[:]//10[.]0[.]0[.]1/a"),
        ("[sign in](/a)", "[sign in] (/a)"),
        ("ip-1.ec2.internal.example.com", "ip-1[.]ec2[.]internal[.]example[.]com"),
    ],
)
def test_nothing_becomes_a_link_or_a_mention(text, shown):
    assert inert(text) == shown


def test_our_own_words_and_ec2s_names_stay_as_they_are():
    text = "Started on ip-10-0-1-23.eu-west-1.compute.internal in prod: until 10:02:00 UTC. Next (a, b)"

    assert inert(text) == text

{# Raise an error about the comparison `name`, or about the whole var if `name` is none. #}
{% macro raise_comparison_error(name, rule, value, fix) %}
    {% set max_value_length = 200 %}
    {% set location = 'holdout_comparisons' if name is none else 'holdout_comparisons, comparison ' ~ name %}
    {% set value_text = value | pprint | truncate(max_value_length) %}
    {% do exceptions.raise_compiler_error(location ~ ': ' ~ rule ~ ', got ' ~ value_text ~ '. ' ~ fix) %}
{% endmacro %}


{# Return "Did you mean x?" for the most similar choice with the same first letter as `word`, or none. #}
{% macro suggest_name(word, choices) %}
    {# The similarity is the shared n-grams over both words' n-grams, so identical words score 0.5. #}
    {% set min_similarity = 0.35 %}
    {% set best = {'choice': none, 'similarity': min_similarity} %}
    {% set text = word | string | lower %}
    {% set word_ngrams = holdout.list_ngrams(text) %}
    {% for choice in choices if choice[:1] == text[:1] %}
        {% set choice_ngrams = holdout.list_ngrams(choice) %}
        {% set shared_count = choice_ngrams | select('in', word_ngrams) | list | length %}
        {% set similarity = shared_count / (choice_ngrams | length + word_ngrams | length) %}
        {% if similarity > best.similarity %}
            {% do best.update({'choice': choice, 'similarity': similarity}) %}
        {% endif %}
    {% endfor %}
    {% do return('Did you mean ' ~ best.choice ~ '?' if best.choice else none) %}
{% endmacro %}


{# Return the distinct unigrams and bigrams of `text`, with markers for its start and end. #}
{% macro list_ngrams(text) %}
    {% set characters = ('^' ~ text ~ '$') | list %}
    {% set bigrams = [] %}
    {% for index in range(1, characters | length) %}
        {% do bigrams.append(characters[index - 1] ~ characters[index]) %}
    {% endfor %}
    {% do return((characters + bigrams) | unique | list) %}
{% endmacro %}

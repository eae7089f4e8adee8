<?xml version="1.0" encoding="UTF-8"?>
{% macro count(outcome) %}{{ tests | selectattr("outcome", "eq", outcome) | list | length }}{% endmacro -%}
{% set totals %}name="staleproof" tests="{{ tests | length }}" failures="{{ count('failure') }}" errors="{{ count('error') }}" time="{{ time }}"{% endset -%}
<testsuites {{ totals }}>
  <testsuite {{ totals }} skipped="{{ count('skipped') }}">
{#- Cases run side by side and serve several tests, so the time goes to the run as a whole. #}
{%- for test in tests %}
    <testcase name="{{ test.name }}" classname="{{ test.class }}" time="{{ time if test.class == 'run' else '0.000' }}">
      {%- if test.outcome %}<{{ test.outcome }} message="{{ test.message }}">{{ test.text }}</{{ test.outcome }}>{% endif -%}
    </testcase>
{%- endfor %}
  </testsuite>
</testsuites>

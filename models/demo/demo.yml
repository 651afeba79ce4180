version: 2

models:
  - name: demo_planes_split
    description: The planes, split by a hash of the tail number. The sides should look alike, and do.
    config:
      enabled: &is_root_project "{{ (project_name == 'holdout') | as_bool }}"
    data_tests:
      - holdout.no_leakage:
          arguments: {key: tailnum, split_column: split}
      - holdout.split_shares:
          arguments: {key: tailnum, split_column: split, test: 0.2, validation: 0.1}
    columns:
      - {name: tailnum, description: "Tail number, the key of the split."}
      - {name: year, description: Year of manufacture.}
      - {name: type, description: Type of aircraft.}
      - {name: manufacturer, description: Its maker.}
      - {name: model, description: The maker's name for it.}
      - {name: engines, description: Number of engines.}
      - {name: seats, description: Number of seats.}
      - {name: speed, description: Average cruising speed in miles an hour.}
      - {name: engine, description: Type of engine.}
      - {name: split, description: "`train`, `validation` or `test`."}

  - name: demo_weather_split
    description: Seattle's weather, with 2015 as the test side. It differs from the years before.
    config:
      enabled: *is_root_project
    columns:
      - {name: date, description: The day.}
      - {name: precipitation, description: Precipitation in millimetres.}
      - {name: temp_max, description: Highest temperature in degrees Celsius.}
      - {name: temp_min, description: Lowest temperature in degrees Celsius.}
      - {name: wind, description: Average wind speed in metres a second.}
      - {name: weather, description: "A label for the day: drizzle, fog, rain, snow or sun."}
      - {name: forecast, description: "A simple model's prediction of `temp_max`: the day before's value."}
      - {name: split, description: "`train` before 2015, and `test` from then on."}

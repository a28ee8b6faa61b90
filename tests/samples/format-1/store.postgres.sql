CREATE FUNCTION statechart_derived() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN RAISE check_violation USING MESSAGE = 'statechart_active follows statechart_instances, and cannot be edited'; END $$;

CREATE FUNCTION statechart_follow() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    DECLARE
        was jsonb := CASE WHEN TG_OP = 'INSERT' THEN '[]' ELSE OLD.active::jsonb END;
        becomes jsonb := CASE WHEN TG_OP = 'DELETE' THEN '[]' ELSE NEW.active::jsonb END;
        anew boolean := TG_OP <> 'UPDATE' OR NEW.chart <> OLD.chart OR NEW.name <> OLD.name;
        item text;
    BEGIN
        IF TG_OP = 'UPDATE' AND OLD.done <> 0 THEN
            RAISE check_violation USING MESSAGE = 'a finished instance cannot change';
        ELSIF TG_OP <> 'DELETE' AND jsonb_array_length(becomes) = 0 THEN
            RAISE check_violation USING MESSAGE = 'an active state is not one of the chart''s';
        ELSIF TG_OP = 'UPDATE' AND NEW.version = OLD.version THEN
            IF EXISTS (
                SELECT json_array_elements_text(
                    substring(NEW.snapshot FROM '"session": *[{]"states": *([[][^]]*[]])')::json) COLLATE "C"
                EXCEPT SELECT state FROM statechart_states WHERE chart = NEW.chart
            ) THEN
                RAISE check_violation USING MESSAGE = 'an active state is not one of the chart''s';
            END IF;
        END IF;
        FOR i IN 0 .. jsonb_array_length(was) - 1 LOOP
            item := was ->> i;
            CONTINUE WHEN NOT anew AND jsonb_exists(becomes, item);
            DELETE FROM statechart_active WHERE state = split_part(item, ' ', 2) AND name = OLD.name
                AND since = split_part(item, ' ', 1)::bigint AND instance = OLD.id;
        END LOOP;
        FOR i IN 0 .. jsonb_array_length(becomes) - 1 LOOP
            item := becomes ->> i;
            CONTINUE WHEN NOT anew AND jsonb_exists(was, item);
            INSERT INTO statechart_active (state, name, since, instance)
                SELECT state, NEW.name, split_part(item, ' ', 1)::bigint, NEW.id FROM statechart_states
                WHERE chart = NEW.chart AND state = substr(item, strpos(item, ' ') + 1);
            IF NOT FOUND THEN
                RAISE check_violation USING MESSAGE = 'an active state is not one of the chart''s';
            END IF;
        END LOOP;
        RETURN NULL;
    END $$;

CREATE TABLE statechart_active (
    instance text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    since bigint NOT NULL
);

CREATE TABLE statechart_charts (
    digest text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    bundle text NOT NULL
);

CREATE TABLE statechart_instances (
    id text NOT NULL COLLATE pg_catalog."C",
    chart text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    entries bigint NOT NULL,
    lamport bigint NOT NULL,
    done integer NOT NULL,
    due double precision,
    failure text,
    failures integer DEFAULT 0 NOT NULL,
    retry_at double precision,
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    active text NOT NULL,
    snapshot text NOT NULL
)
WITH (fillfactor='80');

CREATE TABLE statechart_journal (
    instance text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    version bigint NOT NULL,
    kind text NOT NULL,
    event text,
    actor text,
    roles text,
    key text COLLATE pg_catalog."C",
    at double precision NOT NULL,
    lamport bigint NOT NULL,
    states text NOT NULL,
    done integer NOT NULL,
    refused text,
    checksum text,
    detail text,
    data text
);

CREATE TABLE statechart_outbox (
    id text NOT NULL COLLATE pg_catalog."C",
    instance text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    place integer NOT NULL,
    type text NOT NULL,
    target text NOT NULL,
    event text NOT NULL,
    session bigint NOT NULL,
    sendid text,
    invokeid text,
    lamport bigint NOT NULL,
    trace text,
    created_at double precision NOT NULL,
    status text DEFAULT 'pending'::text NOT NULL,
    available_at double precision,
    attempts integer DEFAULT 0 NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    unsafe integer DEFAULT 0 NOT NULL,
    cancelled integer DEFAULT 0 NOT NULL,
    error text,
    outcome text,
    data text NOT NULL
);

CREATE TABLE statechart_schema (
    version integer NOT NULL
);

CREATE TABLE statechart_states (
    chart text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C"
);

INSERT INTO statechart_active VALUES ('python', 'open', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'work', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'payment', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'charging', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'delivery', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'away', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('python', 'held', 'order-python', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'open', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'work', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'payment', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'charging', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'delivery', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'away', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('ecmascript', 'held', 'order-ecmascript', 1800000000000000);
INSERT INTO statechart_active VALUES ('dead', 'a', 'dead', 1800000000000000);
INSERT INTO statechart_active VALUES ('ambiguous', 'a', 'ambiguous', 1800000000000000);
INSERT INTO statechart_active VALUES ('moved', 'new', 'moved', 1800000000000000);

INSERT INTO statechart_charts VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'order-python', '{"bytes": "PHNjeG1sIHhtbG5zPSJodHRwOi8vd3d3LnczLm9yZy8yMDA1LzA3L3NjeG1sIiB4bWxuczpzYz0idXJuOnN0YXRlY2hhcnQ6ZXh0ZW5zaW9ucyIgdmVyc2lvbj0iMS4wIgogICAgICAgZGF0YW1vZGVsPSJweXRob24iPgogIDxkYXRhbW9kZWw+CiAgICA8ZGF0YSBpZD0icHJpY2UiLz4KICAgIDxkYXRhIGlkPSJwbGFjZWQiLz4KICAgIDxkYXRhIGlkPSJpdGVtcyIgZXhwcj0iW10iLz4KICAgIDxkYXRhIGlkPSJzYW1lIiBleHByPSJpdGVtcyIvPgogICAgPGRhdGEgaWQ9Im9kZCIgZXhwcj0iKDIgKiogNzAsIHsxLCAyfSwgezM6IDR9KSIvPgogIDwvZGF0YW1vZGVsPgogIDxwYXJhbGxlbCBpZD0ib3BlbiI+CiAgICA8b25lbnRyeT48c2VuZCBldmVudD0iZXhwaXJlIiBkZWxheT0iMzBkIi8+PC9vbmVudHJ5PgogICAgPHRyYW5zaXRpb24gZXZlbnQ9ImV4cGlyZSIgdGFyZ2V0PSJjbG9zZWQiLz4KICAgIDxzdGF0ZSBpZD0id29yayI+CiAgICAgIDxzdGF0ZSBpZD0iYWN0aXZlIj4KICAgICAgICA8aGlzdG9yeSBpZD0id2hlcmUiIHR5cGU9ImRlZXAiPjx0cmFuc2l0aW9uIHRhcmdldD0icGlja2luZyIvPjwvaGlzdG9yeT4KICAgICAgICA8dHJhbnNpdGlvbiBldmVudD0iaG9sZCIgdGFyZ2V0PSJoZWxkIi8+CiAgICAgICAgPHN0YXRlIGlkPSJwaWNraW5nIi8+CiAgICAgICAgPHN0YXRlIGlkPSJwYWNraW5nIi8+CiAgICAgICAgPHRyYW5zaXRpb24gZXZlbnQ9InBhY2siIHNjOnJvbGVzPSJwYWNrZXIiIHR5cGU9ImludGVybmFsIiB0YXJnZXQ9InBhY2tpbmciPgogICAgICAgICAgPHNjcmlwdD5pdGVtcy5hcHBlbmQoX2V2ZW50LmRhdGFbJ2l0ZW0nXSk8L3NjcmlwdD4KICAgICAgICAgIDxzZW5kIHR5cGU9Im91dGJveCIgZXZlbnQ9Im1haWwiIG5hbWVsaXN0PSJpdGVtcyIvPgogICAgICAgIDwvdHJhbnNpdGlvbj4KICAgICAgPC9zdGF0ZT4KICAgICAgPHN0YXRlIGlkPSJoZWxkIj48dHJhbnNpdGlvbiBldmVudD0icmVzdW1lIiB0YXJnZXQ9IndoZXJlIi8+PC9zdGF0ZT4KICAgIDwvc3RhdGU+CiAgICA8c3RhdGUgaWQ9InBheW1lbnQiPgogICAgICA8c3RhdGUgaWQ9ImNoYXJnaW5nIj4KICAgICAgICA8aW52b2tlIGlkPSJjYWxsIiB0eXBlPSJoYW5kbGVyIiBzcmM9ImNoYXJnZSIgbmFtZWxpc3Q9InByaWNlIi8+CiAgICAgICAgPHRyYW5zaXRpb24gZXZlbnQ9ImRvbmUuaW52b2tlLmNhbGwiIHRhcmdldD0icGFpZCIvPgogICAgICA8L3N0YXRlPgogICAgICA8c3RhdGUgaWQ9InBhaWQiLz4KICAgIDwvc3RhdGU+CiAgICA8c3RhdGUgaWQ9ImRlbGl2ZXJ5Ij4KICAgICAgPHN0YXRlIGlkPSJhd2F5Ij4KICAgICAgICA8aW52b2tlIGlkPSJjb3VyaWVyIiBzcmM9ImNvdXJpZXIuc2N4bWwiLz4KICAgICAgICA8dHJhbnNpdGlvbiBldmVudD0iZG9uZS5pbnZva2UuY291cmllciIgdGFyZ2V0PSJkZWxpdmVyZWQiLz4KICAgICAgPC9zdGF0ZT4KICAgICAgPHN0YXRlIGlkPSJkZWxpdmVyZWQiLz4KICAgIDwvc3RhdGU+CiAgPC9wYXJhbGxlbD4KICA8ZmluYWwgaWQ9ImNsb3NlZCI+PGRvbmVkYXRhPjxwYXJhbSBuYW1lPSJpdGVtcyIgZXhwcj0ic2FtZSIvPjxwYXJhbSBuYW1lPSJvZGQiIGV4cHI9Im9kZCA9PSAoMiAqKiA3MCwgezEsIDJ9LCB7MzogNH0pIi8+PC9kb25lZGF0YT48L2ZpbmFsPgo8L3NjeG1sPgo=", "file": "order-python.scxml", "files": {"courier.scxml": "PHNjeG1sIHhtbG5zPSJodHRwOi8vd3d3LnczLm9yZy8yMDA1LzA3L3NjeG1sIiB2ZXJzaW9uPSIxLjAiIGRhdGFtb2RlbD0ibnVsbCI+CiAgPHN0YXRlIGlkPSJkcml2aW5nIj4KICAgIDxvbmVudHJ5PjxzZW5kIGV2ZW50PSJhcnJpdmUiIGRlbGF5PSIyaCIvPjwvb25lbnRyeT4KICAgIDx0cmFuc2l0aW9uIGV2ZW50PSJhcnJpdmUiIHRhcmdldD0iYXJyaXZlZCIvPgogIDwvc3RhdGU+CiAgPGZpbmFsIGlkPSJhcnJpdmVkIi8+Cjwvc2N4bWw+Cg=="}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "trusted": false}');
INSERT INTO statechart_charts VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'order-ecmascript', '{"bytes": "PHNjeG1sIHhtbG5zPSJodHRwOi8vd3d3LnczLm9yZy8yMDA1LzA3L3NjeG1sIiB4bWxuczpzYz0idXJuOnN0YXRlY2hhcnQ6ZXh0ZW5zaW9ucyIgdmVyc2lvbj0iMS4wIgogICAgICAgZGF0YW1vZGVsPSJlY21hc2NyaXB0Ij4KICA8ZGF0YW1vZGVsPgogICAgPGRhdGEgaWQ9InByaWNlIi8+CiAgICA8ZGF0YSBpZD0icGxhY2VkIi8+CiAgICA8ZGF0YSBpZD0iaXRlbXMiIGV4cHI9IltdIi8+CiAgICA8ZGF0YSBpZD0ic2FtZSIgZXhwcj0iaXRlbXMiLz4KICAgIDxkYXRhIGlkPSJvZGQiIGV4cHI9Ilt1bmRlZmluZWQsIE5hTiwgbmV3IERhdGUoNSldIi8+CiAgPC9kYXRhbW9kZWw+CiAgPHNjcmlwdD5mdW5jdGlvbiBhZGQoaXRlbSkgeyBpdGVtcy5wdXNoKGl0ZW0pIH08L3NjcmlwdD4KICA8cGFyYWxsZWwgaWQ9Im9wZW4iPgogICAgPG9uZW50cnk+PHNlbmQgZXZlbnQ9ImV4cGlyZSIgZGVsYXk9IjMwZCIvPjwvb25lbnRyeT4KICAgIDx0cmFuc2l0aW9uIGV2ZW50PSJleHBpcmUiIHRhcmdldD0iY2xvc2VkIi8+CiAgICA8c3RhdGUgaWQ9IndvcmsiPgogICAgICA8c3RhdGUgaWQ9ImFjdGl2ZSI+CiAgICAgICAgPGhpc3RvcnkgaWQ9IndoZXJlIiB0eXBlPSJkZWVwIj48dHJhbnNpdGlvbiB0YXJnZXQ9InBpY2tpbmciLz48L2hpc3Rvcnk+CiAgICAgICAgPHRyYW5zaXRpb24gZXZlbnQ9ImhvbGQiIHRhcmdldD0iaGVsZCIvPgogICAgICAgIDxzdGF0ZSBpZD0icGlja2luZyIvPgogICAgICAgIDxzdGF0ZSBpZD0icGFja2luZyIvPgogICAgICAgIDx0cmFuc2l0aW9uIGV2ZW50PSJwYWNrIiBzYzpyb2xlcz0icGFja2VyIiB0eXBlPSJpbnRlcm5hbCIgdGFyZ2V0PSJwYWNraW5nIj4KICAgICAgICAgIDxzY3JpcHQ+YWRkKF9ldmVudC5kYXRhLml0ZW0pPC9zY3JpcHQ+CiAgICAgICAgICA8c2VuZCB0eXBlPSJvdXRib3giIGV2ZW50PSJtYWlsIiBuYW1lbGlzdD0iaXRlbXMiLz4KICAgICAgICA8L3RyYW5zaXRpb24+CiAgICAgIDwvc3RhdGU+CiAgICAgIDxzdGF0ZSBpZD0iaGVsZCI+PHRyYW5zaXRpb24gZXZlbnQ9InJlc3VtZSIgdGFyZ2V0PSJ3aGVyZSIvPjwvc3RhdGU+CiAgICA8L3N0YXRlPgogICAgPHN0YXRlIGlkPSJwYXltZW50Ij4KICAgICAgPHN0YXRlIGlkPSJjaGFyZ2luZyI+CiAgICAgICAgPGludm9rZSBpZD0iY2FsbCIgdHlwZT0iaGFuZGxlciIgc3JjPSJjaGFyZ2UiIG5hbWVsaXN0PSJwcmljZSIvPgogICAgICAgIDx0cmFuc2l0aW9uIGV2ZW50PSJkb25lLmludm9rZS5jYWxsIiB0YXJnZXQ9InBhaWQiLz4KICAgICAgPC9zdGF0ZT4KICAgICAgPHN0YXRlIGlkPSJwYWlkIi8+CiAgICA8L3N0YXRlPgogICAgPHN0YXRlIGlkPSJkZWxpdmVyeSI+CiAgICAgIDxzdGF0ZSBpZD0iYXdheSI+CiAgICAgICAgPGludm9rZSBpZD0iY291cmllciIgc3JjPSJjb3VyaWVyLnNjeG1sIi8+CiAgICAgICAgPHRyYW5zaXRpb24gZXZlbnQ9ImRvbmUuaW52b2tlLmNvdXJpZXIiIHRhcmdldD0iZGVsaXZlcmVkIi8+CiAgICAgIDwvc3RhdGU+CiAgICAgIDxzdGF0ZSBpZD0iZGVsaXZlcmVkIi8+CiAgICA8L3N0YXRlPgogIDwvcGFyYWxsZWw+CiAgPGZpbmFsIGlkPSJjbG9zZWQiPjxkb25lZGF0YT48cGFyYW0gbmFtZT0iaXRlbXMiIGV4cHI9InNhbWUiLz48cGFyYW0gbmFtZT0ib2RkIiBleHByPSJvZGRbMF0gPT09IHVuZGVmaW5lZCAmYW1wOyZhbXA7IGlzTmFOKG9kZFsxXSkgJmFtcDsmYW1wOyBvZGRbMl0uZ2V0VGltZSgpID09PSA1Ii8+PC9kb25lZGF0YT48L2ZpbmFsPgo8L3NjeG1sPgo=", "file": "order-ecmascript.scxml", "files": {"courier.scxml": "PHNjeG1sIHhtbG5zPSJodHRwOi8vd3d3LnczLm9yZy8yMDA1LzA3L3NjeG1sIiB2ZXJzaW9uPSIxLjAiIGRhdGFtb2RlbD0ibnVsbCI+CiAgPHN0YXRlIGlkPSJkcml2aW5nIj4KICAgIDxvbmVudHJ5PjxzZW5kIGV2ZW50PSJhcnJpdmUiIGRlbGF5PSIyaCIvPjwvb25lbnRyeT4KICAgIDx0cmFuc2l0aW9uIGV2ZW50PSJhcnJpdmUiIHRhcmdldD0iYXJyaXZlZCIvPgogIDwvc3RhdGU+CiAgPGZpbmFsIGlkPSJhcnJpdmVkIi8+Cjwvc2N4bWw+Cg=="}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "trusted": false}');
INSERT INTO statechart_charts VALUES ('40392de1d0d1a83a0d572e991511e69059f694b94e49f83b073508b1b9fa78fb', 'dead', '{"file": "<string>", "files": {}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "text": "<scxml name=\"dead\"><state id=\"a\"><onentry><send type=\"outbox\" event=\"dead\"/></onentry></state></scxml>", "trusted": false}');
INSERT INTO statechart_charts VALUES ('f8b7976e971323a80cacbbb9546073fe633f1bb020a8bc5722e7b682cc697c4f', 'ambiguous', '{"file": "<string>", "files": {}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "text": "<scxml name=\"ambiguous\"><state id=\"a\"><onentry><send type=\"outbox\" event=\"ambiguous\"/></onentry></state></scxml>", "trusted": false}');
INSERT INTO statechart_charts VALUES ('48dd0940ced3ebc054b389194bfb2faa8d49addc68d7570264758f7a5df1c9e1', 'moved', '{"file": "<string>", "files": {}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "text": "<scxml name=\"moved\"><state id=\"old\"><onentry><send event=\"t\" delay=\"1s\"/></onentry></state></scxml>", "trusted": false}');
INSERT INTO statechart_charts VALUES ('6611ec1927d7760fdc3a85d39bfaa658eb80ca3350fb094cc09228c4cf9f4a44', 'moved', '{"file": "<string>", "files": {}, "functions": [], "limits": {"chart_bytes": 10485760, "chart_depth": 200, "ecmascript_bytes": 67108864, "ecmascript_seconds": 2.0, "event_bytes": 1048576, "event_depth": 100, "invoke_depth": 32, "iterations": 1000000, "microsteps": 10000, "snapshot_bytes": 16777216}, "missing_guard": "allow", "text": "<scxml name=\"moved\"><state id=\"new\"><onentry><send event=\"t\" delay=\"1s\"/></onentry></state></scxml>", "trusted": false}');

INSERT INTO statechart_instances VALUES ('ecmascript', '666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'order-ecmascript', 3, 4, 9, 0, 1800007200, NULL, 0, NULL, 1800000000, 1800000000, '["1800000000000000 open","1800000000000000 work","1800000000000000 held","1800000000000000 payment","1800000000000000 charging","1800000000000000 delivery","1800000000000000 away"]', '{"format":1,"chart":"d0445309b6c5f04c8b25de5894645e3f","id":"ecmascript","seed":"c8114796c0a5ebc2c9795544f5af41fe","serial":5,"session":{"states":["held","charging","away"],"data":{"variables":{"add":{"$":"function","key":"script add","v":[]},"items":{"$":"def","id":0,"v":["tea"]},"odd":[{"$":"undefined"},{"$":"float","v":"NaN"},{"$":"date","v":5}],"placed":{"$":"date","v":1799971200000},"price":19.9,"same":{"$":"ref","id":0}},"start":{"at":1800000000.0,"given":{"price":{"$":"decimal","v":"19.90"},"placed":{"$":"datetime","v":"2027-01-15T00:00:00+00:00"}},"late":[]}},"history":{"where":["packing"]},"invocations":[{"id":"call","state":"charging","index":0,"message":"7dd6a3db2209e95ffdbdb74c33fed092"},{"id":"courier","state":"away","index":0,"source":{"src":"courier.scxml"},"number":3,"session":{"states":["driving"],"data":{}}}]},"timers":[{"due":1800007200.0,"number":4,"session":3,"type":"scxml","event":"arrive"},{"due":1802592000.0,"number":1,"session":0,"type":"scxml","event":"expire"}]}');
INSERT INTO statechart_instances VALUES ('python', 'a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'order-python', 3, 4, 9, 0, 1800007200, NULL, 0, NULL, 1800000000, 1800000000, '["1800000000000000 open","1800000000000000 work","1800000000000000 held","1800000000000000 payment","1800000000000000 charging","1800000000000000 delivery","1800000000000000 away"]', '{"format":1,"chart":"4a0718d47d8447df683089ce44a34e1f","id":"python","seed":"0fea03428b67634b2be1524c59a04c69","serial":5,"session":{"states":["held","charging","away"],"data":{"variables":{"price":{"$":"decimal","v":"19.90"},"placed":{"$":"datetime","v":"2027-01-15T00:00:00+00:00"},"items":{"$":"def","id":0,"v":["tea"]},"same":{"$":"ref","id":0},"odd":{"$":"tuple","v":[{"$":"int","v":"0x400000000000000000"},{"$":"set","v":[1,2]},{"$":"dict","v":[[3,4]]}]}}},"history":{"where":["packing"]},"invocations":[{"id":"call","state":"charging","index":0,"message":"fb51a8b1eb77aeea59b237947032800e"},{"id":"courier","state":"away","index":0,"source":{"src":"courier.scxml"},"number":3,"session":{"states":["driving"],"data":{}}}]},"timers":[{"due":1800007200.0,"number":4,"session":3,"type":"scxml","event":"arrive"},{"due":1802592000.0,"number":1,"session":0,"type":"scxml","event":"expire"}]}');
INSERT INTO statechart_instances VALUES ('dead', '40392de1d0d1a83a0d572e991511e69059f694b94e49f83b073508b1b9fa78fb', 'dead', 2, 2, 2, 0, NULL, NULL, 0, NULL, 1800000000, 1800000000, '["1800000000000000 a"]', '{"format":1,"chart":"7ca51d03b7af89c0739678704be3718c","id":"dead","seed":"544f63f4a0e0a5d86fc33adf8d78e062","serial":1,"session":{"states":["a"],"data":{"variables":{}}}}');
INSERT INTO statechart_instances VALUES ('ambiguous', 'f8b7976e971323a80cacbbb9546073fe633f1bb020a8bc5722e7b682cc697c4f', 'ambiguous', 2, 2, 2, 0, NULL, NULL, 0, NULL, 1800000000, 1800000000, '["1800000000000000 a"]', '{"format":1,"chart":"f9dd481dc0ff74c32728d8ba4f944c2a","id":"ambiguous","seed":"0e556bc164739386b2734208c4b9ce6d","serial":1,"session":{"states":["a"],"data":{"variables":{}}}}');
INSERT INTO statechart_instances VALUES ('moved', '6611ec1927d7760fdc3a85d39bfaa658eb80ca3350fb094cc09228c4cf9f4a44', 'moved', 4, 4, 4, 1, NULL, NULL, 0, NULL, 1800000000, 1800000001, '["1800000000000000 new"]', '{"format":1,"chart":"963a0f984dcda0d9f7bb6ae1f6437c1e","id":"moved","seed":"9526b79e2a57faec41382d664ef4d1df","serial":1,"session":{"states":["new"],"data":{"variables":{}}},"done":true,"output":null}');

INSERT INTO statechart_journal VALUES ('python', 1, 1, 'create', NULL, 'shop', NULL, 'create', 1800000000, 1, '["away","charging","picking"]', 0, NULL, '4f4616b4a81b19a7', '{"chart":"a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f","seed":"0fea03428b67634b2be1524c59a04c69"}', '{"price":{"$":"decimal","v":"19.90"},"placed":{"$":"datetime","v":"2027-01-15T00:00:00+00:00"}}');
INSERT INTO statechart_journal VALUES ('python', 2, 2, 'event', 'pack', 'ann', '["packer"]', 'first', 1800000000, 8, '["away","charging","packing"]', 0, NULL, 'b414266c397ecd61', NULL, '{"item":"tea"}');
INSERT INTO statechart_journal VALUES ('python', 3, 2, 'event', 'resume', NULL, NULL, NULL, 1800000000, 8, '["away","charging","packing"]', 0, 'no_transition', NULL, NULL, NULL);
INSERT INTO statechart_journal VALUES ('python', 4, 3, 'event', 'hold', NULL, NULL, NULL, 1800000000, 9, '["away","charging","held"]', 0, NULL, '99178a7d7733bd0e', NULL, NULL);
INSERT INTO statechart_journal VALUES ('ecmascript', 1, 1, 'create', NULL, 'shop', NULL, 'create', 1800000000, 1, '["away","charging","picking"]', 0, NULL, 'c7b20edfbe817403', '{"chart":"666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4","seed":"c8114796c0a5ebc2c9795544f5af41fe"}', '{"price":{"$":"decimal","v":"19.90"},"placed":{"$":"datetime","v":"2027-01-15T00:00:00+00:00"}}');
INSERT INTO statechart_journal VALUES ('ecmascript', 2, 2, 'event', 'pack', 'ann', '["packer"]', 'first', 1800000000, 8, '["away","charging","packing"]', 0, NULL, 'fb3f05ee3306dc9d', NULL, '{"item":"tea"}');
INSERT INTO statechart_journal VALUES ('ecmascript', 3, 2, 'event', 'resume', NULL, NULL, NULL, 1800000000, 8, '["away","charging","packing"]', 0, 'no_transition', NULL, NULL, NULL);
INSERT INTO statechart_journal VALUES ('ecmascript', 4, 3, 'event', 'hold', NULL, NULL, NULL, 1800000000, 9, '["away","charging","held"]', 0, NULL, '3226c6830c9248d7', NULL, NULL);
INSERT INTO statechart_journal VALUES ('dead', 1, 1, 'create', NULL, NULL, NULL, NULL, 1800000000, 1, '["a"]', 0, NULL, '0f06bb1394620d7c', '{"chart":"40392de1d0d1a83a0d572e991511e69059f694b94e49f83b073508b1b9fa78fb","seed":"544f63f4a0e0a5d86fc33adf8d78e062"}', '{}');
INSERT INTO statechart_journal VALUES ('dead', 2, 2, 'result', 'error.communication', NULL, NULL, NULL, 1800000000, 2, '["a"]', 0, NULL, '0f06bb1394620d7c', '{"type":"platform"}', '{"reason":"failed","message":"OSError: no answer","id":"75509ceff711cd722aa3fdd43a29b454","target":"dead"}');
INSERT INTO statechart_journal VALUES ('ambiguous', 1, 1, 'create', NULL, NULL, NULL, NULL, 1800000000, 1, '["a"]', 0, NULL, 'bf03c71e13ac60b4', '{"chart":"f8b7976e971323a80cacbbb9546073fe633f1bb020a8bc5722e7b682cc697c4f","seed":"0e556bc164739386b2734208c4b9ce6d"}', '{}');
INSERT INTO statechart_journal VALUES ('ambiguous', 2, 2, 'result', 'error.communication', NULL, NULL, NULL, 1800000000, 2, '["a"]', 0, NULL, 'bf03c71e13ac60b4', '{"type":"platform"}', '{"reason":"ambiguous","message":"OSError: no answer","id":"2d257442cd354977f6a8bc0977c80719","target":"ambiguous"}');
INSERT INTO statechart_journal VALUES ('moved', 1, 1, 'create', NULL, NULL, NULL, NULL, 1800000000, 1, '["old"]', 0, NULL, '6233aa4ea3fb4bfd', '{"chart":"48dd0940ced3ebc054b389194bfb2faa8d49addc68d7570264758f7a5df1c9e1","seed":"9526b79e2a57faec41382d664ef4d1df"}', '{}');
INSERT INTO statechart_journal VALUES ('moved', 2, 2, 'migrate', NULL, NULL, NULL, NULL, 1800000000, 2, '["new"]', 0, NULL, '2d5576de84ccc666', '{"chart":"6611ec1927d7760fdc3a85d39bfaa658eb80ca3350fb094cc09228c4cf9f4a44","snapshot":"{\"format\":1,\"chart\":\"963a0f984dcda0d9f7bb6ae1f6437c1e\",\"id\":\"moved\",\"seed\":\"9526b79e2a57faec41382d664ef4d1df\",\"serial\":1,\"session\":{\"states\":[\"new\"],\"data\":{\"variables\":{}}},\"timers\":[{\"due\":1800000001.0,\"number\":1,\"session\":0,\"type\":\"scxml\",\"event\":\"t\"}]}","times":{"new":"1800000000000000"}}', '{"from":"48dd0940ced3ebc054b389194bfb2faa8d49addc68d7570264758f7a5df1c9e1","to":"6611ec1927d7760fdc3a85d39bfaa658eb80ca3350fb094cc09228c4cf9f4a44","states":{"old":["new"]}}');
INSERT INTO statechart_journal VALUES ('moved', 3, 3, 'timer', 't', NULL, NULL, NULL, 1800000001, 3, '["new"]', 0, NULL, '5526b53e483f1986', '{"due":1800000001.0}', NULL);
INSERT INTO statechart_journal VALUES ('moved', 4, 4, 'terminate', NULL, NULL, NULL, NULL, 1800000001, 4, '["new"]', 1, NULL, '5a814abbe73d96c3', NULL, '{"reason":"a sample"}');

INSERT INTO statechart_outbox VALUES ('fb51a8b1eb77aeea59b237947032800e', 'python', 1, 0, 'handler', 'charge', 'charge', 0, NULL, 'call', 1, NULL, 1800000000, 'pending', 1.8, 0, 0, 0, 0, NULL, NULL, '{"price":{"$":"decimal","v":"19.90"}}');
INSERT INTO statechart_outbox VALUES ('d741d592a87900b9b3d57dda6ef8a009', 'python', 2, 0, 'outbox', 'mail', 'mail', 0, NULL, NULL, 8, NULL, 1800000000, 'pending', NULL, 0, 0, 0, 0, NULL, NULL, '{"items":["tea"]}');
INSERT INTO statechart_outbox VALUES ('7dd6a3db2209e95ffdbdb74c33fed092', 'ecmascript', 1, 0, 'handler', 'charge', 'charge', 0, NULL, 'call', 1, NULL, 1800000000, 'pending', 1.8, 0, 0, 0, 0, NULL, NULL, '{"price":19.9}');
INSERT INTO statechart_outbox VALUES ('84beb6cc2428a8062d3eddf76ae32c95', 'ecmascript', 2, 0, 'outbox', 'mail', 'mail', 0, NULL, NULL, 8, NULL, 1800000000, 'pending', NULL, 0, 0, 0, 0, NULL, NULL, '{"items":["tea"]}');
INSERT INTO statechart_outbox VALUES ('75509ceff711cd722aa3fdd43a29b454', 'dead', 1, 0, 'outbox', 'dead', 'dead', 0, NULL, NULL, 1, NULL, 1800000000, 'dead', NULL, 1, 2, 0, 0, 'OSError: no answer', NULL, 'null');
INSERT INTO statechart_outbox VALUES ('2d257442cd354977f6a8bc0977c80719', 'ambiguous', 1, 0, 'outbox', 'ambiguous', 'ambiguous', 0, NULL, NULL, 1, NULL, 1800000000, 'ambiguous', NULL, 1, 2, 1, 0, 'OSError: no answer', NULL, 'null');

INSERT INTO statechart_schema VALUES (1);

INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'open');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'work');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'active');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'picking');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'packing');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'held');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'payment');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'charging');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'paid');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'delivery');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'away');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'delivered');
INSERT INTO statechart_states VALUES ('a583374d30838b3098b1d3f29a5ba7c1cc46e1f98f2d7d1914a96f30f849af6f', 'closed');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'open');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'work');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'active');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'picking');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'packing');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'held');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'payment');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'charging');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'paid');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'delivery');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'away');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'delivered');
INSERT INTO statechart_states VALUES ('666414ecf811006112b4aa7ff64f6915e760bc7edb08a969f50561cec1d60bb4', 'closed');
INSERT INTO statechart_states VALUES ('40392de1d0d1a83a0d572e991511e69059f694b94e49f83b073508b1b9fa78fb', 'a');
INSERT INTO statechart_states VALUES ('f8b7976e971323a80cacbbb9546073fe633f1bb020a8bc5722e7b682cc697c4f', 'a');
INSERT INTO statechart_states VALUES ('48dd0940ced3ebc054b389194bfb2faa8d49addc68d7570264758f7a5df1c9e1', 'old');
INSERT INTO statechart_states VALUES ('6611ec1927d7760fdc3a85d39bfaa658eb80ca3350fb094cc09228c4cf9f4a44', 'new');

ALTER TABLE ONLY statechart_active
    ADD CONSTRAINT statechart_active_pkey PRIMARY KEY (state, name, since, instance);

ALTER TABLE ONLY statechart_charts
    ADD CONSTRAINT statechart_charts_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY statechart_instances
    ADD CONSTRAINT statechart_instances_pkey PRIMARY KEY (id);

ALTER TABLE ONLY statechart_journal
    ADD CONSTRAINT statechart_journal_pkey PRIMARY KEY (instance, number);

ALTER TABLE ONLY statechart_outbox
    ADD CONSTRAINT statechart_outbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY statechart_states
    ADD CONSTRAINT statechart_states_pkey PRIMARY KEY (chart, state);

CREATE INDEX statechart_charts_by_name ON statechart_charts USING btree (name);

CREATE INDEX statechart_instances_by_due ON statechart_instances USING btree (due, id) WHERE (due IS NOT NULL);

CREATE INDEX statechart_instances_by_name ON statechart_instances USING btree (name, id);

CREATE INDEX statechart_instances_failing ON statechart_instances USING btree (id) WHERE (failure IS NOT NULL);

CREATE UNIQUE INDEX statechart_journal_keys ON statechart_journal USING btree (instance, key) WHERE ((key IS NOT NULL) AND (refused IS NULL));

CREATE INDEX statechart_outbox_by_status ON statechart_outbox USING btree (status, instance, version, place);

CREATE INDEX statechart_outbox_by_time ON statechart_outbox USING btree (available_at) WHERE (available_at IS NOT NULL);

CREATE UNIQUE INDEX statechart_outbox_heads ON statechart_outbox USING btree (instance) WHERE (available_at IS NOT NULL);

CREATE INDEX statechart_outbox_in_order ON statechart_outbox USING btree (instance, status, version, place);

CREATE TRIGGER statechart_derived BEFORE INSERT OR DELETE OR UPDATE ON statechart_active FOR EACH STATEMENT WHEN ((pg_trigger_depth() = 0)) EXECUTE FUNCTION statechart_derived();

CREATE TRIGGER statechart_follow AFTER INSERT OR DELETE OR UPDATE OF id, chart, name, version, done, active, snapshot ON statechart_instances FOR EACH ROW EXECUTE FUNCTION statechart_follow();

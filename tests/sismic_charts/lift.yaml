statechart:
  name: Goods lift
  description: Goes to the floor that is called, and back to the ground after ten quiet seconds.
  preamble: |
    floor = 0
    wanted = 0
    open = True
    stops = []
  root state:
    name: in service
    contract:
      - always: floor >= 0
    parallel states:
      - name: cabin
        initial: standing
        states:
          - name: standing
            initial: gate open
            states:
              - name: gate open
                transitions:
                  - target: gate shut
                    guard: wanted != floor
                    action: open = False
                  - target: gate shut
                    guard: after(10) and floor > 0
                    priority: low
                    action: |
                      wanted = 0
                      open = False
              - name: gate shut
                transitions:
                  - target: rising
                    guard: wanted > floor
                  - target: sinking
                    guard: wanted < floor
          - name: travelling
            initial: rising
            transitions:
              - target: gate open
                guard: wanted == floor
                action: |
                  open = True
                  stops.append(floor)
            states:
              - name: rising
                on entry: floor += 1  # one floor at a time
                transitions:
                  - target: rising
                    guard: wanted > floor
              - name: sinking
                on entry: floor -= 1
                transitions:
                  - target: sinking
                    guard: wanted < floor
      - name: panel
        transitions:
          - event: call
            guard: event.floor >= 0
            action: wanted = event.floor

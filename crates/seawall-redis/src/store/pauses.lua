-- Merges orders into the hash in KEYS[1], and returns the time and the hash. ARGV holds a field, a
-- switch and a time for each; a time of 0 means a new order. Times are milliseconds.
-- A hash that a later release has marked as superseded is left as it is.

-- For this long a resume overrules a replica that still remembers the pause before it.
local MEMORY = 7 * 24 * 60 * 60 * 1000

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local orders, newest, revision = {}, 0, nil
local stored = redis.call('HGETALL', KEYS[1])
for index = 1, #stored, 2 do
  local field, switch, at = stored[index], stored[index + 1]:match('^(%l+) (%d+)$')
  if field == 'superseded_by' then return { now, stored } end
  if field == 'revision' then revision = stored[index + 1] end
  if switch then
    orders[field] = { switch = switch, at = tonumber(at) }
    newest = math.max(newest, tonumber(at))
  end
end

local function is_forgotten(order) return order.switch == 'resumed' and order.at < now - MEMORY end

local is_changed = not revision
for index = 1, #ARGV, 3 do
  local field, new = ARGV[index], { switch = ARGV[index + 1], at = tonumber(ARGV[index + 2]) }
  -- A new order comes after all others, even if this clock is behind the one that stamped them.
  if new.at == 0 then new.at = math.max(now, newest + 1) end
  local old = orders[field]
  local wins_tie = old and new.at == old.at and new.switch == 'paused' and old.switch ~= 'paused'
  if (not old or new.at > old.at or wins_tie) and (old or not is_forgotten(new)) then
    redis.call('HSET', KEYS[1], field, string.format('%s %.0f', new.switch, new.at))
    orders[field], is_changed = new, true
  end
end

if is_changed then
  redis.call('HSET', KEYS[1], 'revision', clock[1] .. '.' .. clock[2])
  local has_pause = false
  for field, order in pairs(orders) do
    if is_forgotten(order) then redis.call('HDEL', KEYS[1], field) end
    has_pause = has_pause or order.switch == 'paused'
  end
  if has_pause then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIRE', KEYS[1], MEMORY) end
end
return { now, redis.call('HGETALL', KEYS[1]) }

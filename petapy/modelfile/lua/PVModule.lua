-- petapy's own version of the module with which Lua scripts build PetaVision models.
-- A model is a table of groups by name. A group is a table of parameters, with its keyword in groupType.

local pv = {}

infinity = math.huge
INFINITY = math.huge

-- Level 0 adds no position: petapy reports the line of the user's script.
local function fail(format, ...)
   error(string.format(format, ...), 0)
end

local function copy(value, enclosing)
   if type(value) ~= "table" then
      return value
   end
   if enclosing[value] then
      fail("cannot copy a table that contains itself")
   end
   enclosing[value] = true
   local result = {}
   for key, item in next, value do
      result[key] = copy(item, enclosing)
   end
   enclosing[value] = nil
   return setmetatable(result, getmetatable(value))
end

function pv.deepCopy(value)
   return copy(value, {})
end

function pv.addGroup(model, name, group, overrides)
   if type(model) ~= "table" or type(name) ~= "string" or type(group) ~= "table" then
      fail("addGroup needs a model, a name and a group, but got %s, %s and %s", type(model), type(name), type(group))
   end
   if model[name] ~= nil then
      fail("the model already has a group %s", name)
   end
   local added = pv.deepCopy(group)
   for parameter, value in pairs(overrides or {}) do
      if added[parameter] == nil then
         fail("%s: cannot override %s, which the group does not have", name, parameter)
      end
      added[parameter] = pv.deepCopy(value)
   end
   model[name] = added
end

function pv.addMultiGroups(model, groups)
   for name, group in pairs(groups) do
      pv.addGroup(model, name, group)
   end
end

function pv.paramSweep(model, groupName, parameter, values)
   local sweep = pv.deepCopy(values)
   if type(sweep) ~= "table" then
      fail("paramSweep needs a list of values")
   end
   sweep.groupType = "ParameterSweep"
   pv.addGroup(model, string.format('"%s":%s', groupName, parameter), sweep)
end

function pv.batchSweep()
   fail("batchSweep is retired from PetaVision; paramSweep runs values in turn")
end

local function valueText(value, owner, exact)
   if type(value) == "function" then
      return "NULL"
   elseif type(value) == "string" then
      if value:find('["\n]') then
         fail("%s holds a double quote or a line break", owner)
      end
      return '"' .. value .. '"'
   elseif type(value) == "table" then
      local elements = {}
      for index, element in ipairs(value) do
         if type(element) ~= "number" and type(element) ~= "boolean" then
            fail("%s is a list, so it holds only numbers", owner)
         end
         elements[index] = valueText(element, owner, exact)
      end
      return "[" .. table.concat(elements, ", ") .. "]"
   elseif value ~= value then
      fail("%s is not a number (NaN)", owner)
   elseif value == math.huge or value == -math.huge then
      return value > 0 and "infinity" or "-infinity"
   elseif exact and type(value) == "number" and tonumber(tostring(value)) ~= value then
      return string.format("%.17g", value)
   end
   return tostring(value)
end

local function sortedKeys(map, owner)
   local keys = {}
   for key in pairs(map) do
      if type(key) ~= "string" then
         fail("%s has an entry without a name", owner)
      end
      keys[#keys + 1] = key
   end
   table.sort(keys)
   return keys
end

local function groupText(name, group, exact)
   local lines = {}
   if group.groupType == "ParameterSweep" then
      lines[1] = string.format("ParameterSweep %s  = {", name)
      for _, value in ipairs(group) do
         lines[#lines + 1] = string.format("    %s;", valueText(value, name))
      end
   else
      lines[1] = string.format("%s %s = {", group.groupType, valueText(name, "a group's name"))
      for _, parameter in ipairs(sortedKeys(group, name)) do
         if parameter ~= "groupType" then
            local value = valueText(group[parameter], name .. "." .. parameter, exact)
            lines[#lines + 1] = string.format("    %s = %s;", parameter, value)
         end
      end
   end
   return table.concat(lines, "\n") .. "\n};\n\n"
end

-- Seeds depend on the order, so it is fixed: the column, the list `order` of the model's metatable
-- (which a run's record has), the other groups by name, and the sweeps.
local function orderedNames(model)
   local names = sortedKeys(model, "the model")
   local rank = {}
   for index, name in ipairs(names) do
      local group = model[name]
      if type(group) ~= "table" or type(group.groupType) ~= "string" then
         fail("%s is not a group: a group is a table with a groupType", name)
      end
      rank[name] = index + (group.groupType == "ParameterSweep" and 2 or 1) * #names
   end
   for index, name in ipairs((getmetatable(model) or {}).order or {}) do
      rank[name] = index
   end
   for _, name in ipairs(names) do
      if model[name].groupType == "HyPerCol" then
         rank[name] = 0
      end
   end
   table.sort(names, function(first, second) return rank[first] < rank[second] end)
   return names
end

function pv.createParamsFileString(model)
   if type(model) ~= "table" then
      fail("expected the model's table, but got %s", type(model))
   end
   local parts = { string.format("debugParsing = %s;\n", rawget(_G, "debugParsing") ~= false) }
   -- PetaVision's module rounds to 14 digits. A run's record needs them all, to repeat the run.
   local isRecord = (getmetatable(model) or {}).order ~= nil
   for _, name in ipairs(orderedNames(model)) do
      parts[#parts + 1] = groupText(name, model[name], isRecord)
   end
   return table.concat(parts)
end

function pv.printConsole(model)
   io.write(pv.createParamsFileString(model))
end

return pv

-- Runs a user's script as the `lua` program would, but with petapy's PVModule and with its printing
-- sent to a file. Returns paramsFileString, or nil, a message and the script's line.

local source, path, folder, moduleSource, printedPath, keepGoing = ...

local printed = assert(io.open(printedPath, "wb"))
io.output(printed)
io.stdout = printed

function print(...)
   local words = table.pack(...)
   for index = 1, words.n do
      words[index] = tostring(words[index])
   end
   printed:write(table.concat(words, "\t"), "\n")
end

local finished = {}
function os.exit(status)
   error((status == nil or status == true or status == 0) and finished or "the script exited with a failure", 0)
end

-- Scripts build the module's path from this variable, which is unset where PetaVision is not installed.
local getenv = os.getenv
function os.getenv(name)
   return getenv(name) or (name == "PV_SOURCEDIR" and "." or nil)
end

local loadModule = assert(load(moduleSource, "=PVModule"))
table.insert(package.searchers, 1, function(name)
   if name:find("%f[%w]PVModule$") then
      return loadModule
   end
end)
table.insert(package.searchers, function(name)
   if name == "PVSubnets" then
      error("PVSubnets is not provided: nearly all the groups that it makes are retired from PetaVision", 0)
   end
   local found = package.searchpath(name, folder .. "/?.lua")
   return found and assert(loadfile(found)), found
end)

local runFile = dofile
function dofile(name)
   if name and name:find("%f[%w]PVModule%.lua$") then
      return loadModule()
   end
   local here = not name or io.open(name)
   if io.type(here) then
      here:close()
   end
   return runFile((here or name:find("^/")) and name or folder .. "/" .. name)
end

-- Names that scripts for Lua 5.2 use.
unpack = unpack or table.unpack
math.pow = math.pow or function(base, exponent) return base ^ exponent end

arg = { [0] = path }

local function locate(failure)
   -- Userdata is a Python exception, such as that of Ctrl-C.
   if failure == finished or type(failure) == "userdata" then
      return failure
   end
   local level = 2
   local frame = debug.getinfo(level, "Sl")
   while frame and frame.source ~= "=script" do
      level = level + 1
      frame = debug.getinfo(level, "Sl")
   end
   return { message = tostring(failure), line = frame and frame.currentline or 0 }
end

local script, syntaxError = load(source, "=script", "t")
if not script then
   return nil, syntaxError, 0
end
-- Calling Python now and then lets it see Ctrl-C and a script that prints without end.
debug.sethook(function()
   if not keepGoing() then
      error("the script was stopped", 0)
   end
end, "", 100000)
local succeeded, failure = xpcall(script, locate)
debug.sethook()
if io.type(printed) == "file" then
   printed:close()
end
if succeeded or failure == finished then
   local text = rawget(_G, "paramsFileString")
   if text ~= nil and type(text) ~= "string" then
      return nil, "paramsFileString must be a string", 0
   end
   return text, nil, 0
elseif type(failure) == "userdata" then
   error(failure)
elseif type(failure) == "table" then
   return nil, failure.message, failure.line
end
return nil, tostring(failure), 0
